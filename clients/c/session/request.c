#include "request.h"

#include <sys/eventfd.h>
#include <time.h>

#include "../groups/members.h"

int64_t ofr_now_us(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * INT64_C(1000000) + now.tv_nsec / 1000;
}

static bool add_request(offramp_client* client) {
  const size_t count = client->request_count;
  if ((count & (count - 1)) == 0) {
    offramp_request** larger = realloc(client->requests, (count ? 2 * count : 1) * sizeof *larger);
    if (!larger) return false;
    client->requests = larger;
  }
  if (!(client->unused = calloc(1, sizeof *client->unused))) return false;
  client->requests[count] = client->unused;
  client->unused->id = ++client->request_count;
  return true;
}

offramp_request* ofr_new_request(offramp_client* client, offramp_group* group) {
  if (ofr_report(&client->ended)) return NULL;
  if (!client->unused && !add_request(client)) {
    // With no request, even a refusal cannot be sent. End the session, so that the other ranks do not wait forever.
    ofr_break_lane(&client->lane, ofr_no_memory(), "this process is out of memory");
    return NULL;
  }
  offramp_request* request = client->unused;
  client->unused = request->next_unused;
  request->client = client;
  if ((request->group = group)) group->references++;
  return request;
}

void ofr_free_request(offramp_request* request) {
  offramp_client* client = request->client;
  if (request->group) ofr_drop_group(request->group);
  if (request->failure.code) ofr_clear_failure(&request->failure);
  *request = (offramp_request){.id = request->id, .next_unused = client->unused};
  client->unused = request;
}

void ofr_retire(offramp_request* request, bool unfenced) {
  offramp_client* client = request->client;
  if (unfenced && request->fence) request->fence(request);
  request->pending = request->parked = false;
  request->channel = NULL;
  client->pending_count--;
  pthread_cond_broadcast(&client->progressed);
  if (client->embedder && !request->detached) client->embedder->on_retire(request);
  if (request->detached)
    ofr_free_request(request);
  else if (client->event >= 0)
    eventfd_write(client->event, 1);
}

lane* ofr_await(offramp_request* request, channel* channel) {
  offramp_client* client = request->client;
  // A direct call's response does not show that the agent is alive, so a direct call does not delay the next ping.
  if (!request->pending && client->pending_count++ == 0 && !channel) client->next_tick_us = ofr_now_us() + HEARTBEAT_US;
  request->pending = true;
  request->channel = channel;
  if (!client->ended.code) return channel ? &channel->lane : &client->lane;
  ofr_set_failure(&request->failure, client->ended.code, client->ended.message);
  ofr_retire(request, false);
  return NULL;
}

static void submit(offramp_request* request, channel* channel, offramp_v1_SessionRequest* message, int descriptor) {
  message->id = request->id;
  lane* lane = ofr_await(request, channel);
  if (lane) ofr_send(lane, message, descriptor);
}

void ofr_ask(offramp_request* request, channel* channel, offramp_v1_SessionRequest* message) {
  submit(request, channel, message, -1);
}

void ofr_tell(offramp_client* client, channel* channel, offramp_v1_SessionRequest* message, int descriptor) {
  offramp_request* request = client->ended.code ? NULL : ofr_new_request(client, NULL);
  if (!request) return;
  request->detached = true;
  submit(request, channel, message, descriptor);
}

void ofr_answer(offramp_client* client, const channel* channel, offramp_v1_SessionResponse* response, span encoded) {
  offramp_request* request = response->id - 1 < client->request_count ? client->requests[response->id - 1] : NULL;
  if (!request || !request->pending || request->parked || request->channel != channel) return;
  if (client->embedder && !request->detached) client->embedder->on_response(request, response, encoded);
  const bool failed = response->which_body == offramp_v1_SessionResponse_error_tag;
  if (failed) ofr_take_failure(&request->failure, &response->body.error);
  if (!request->answered || request->answered(request, response)) ofr_retire(request, failed && response->unfenced);
}
