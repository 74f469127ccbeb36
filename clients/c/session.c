// Requests and their responses.
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <time.h>

#include "internal.h"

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

// Requests are reused, ids and all. Returns NULL, with this thread's error set, once the session is over.
offramp_request* ofr_new_request(offramp_client* client, offramp_group* group) {
  // A turn that cannot even be refused would leave the other ranks waiting.
  if (!client->unused && !add_request(client)) ofr_end(client, OFFRAMP_RESOURCE_EXHAUSTED, "out of memory");
  if (ofr_report(&client->ended)) return NULL;
  offramp_request* request = client->unused;
  client->unused = request->next_unused;
  request->client = client;
  if ((request->group = group)) group->holders++;
  return request;
}

void ofr_free_request(offramp_request* request) {
  offramp_client* client = request->client;
  if (request->group) ofr_drop_group(request->group);
  if (request->failure.code) ofr_clear_failure(&request->failure);
  if (request->reads.bytes || request->writes.bytes) client->copying_count--;
  *request = (offramp_request){.id = request->id, .next_unused = client->unused};
  client->unused = request;
}

static void retire(offramp_request* request, bool unfenced) {
  offramp_client* client = request->client;
  // The input too: a DPU that goes on reading it would pass the caller's later changes to ranks that yet succeed.
  for (size_t at = 0; unfenced && at < request->carrier_count; at++) {
    segment* used = request->carriers[at].segment;
    if (!used || ofr_fence(used, request->failure.code)) continue;
    ofr_clear_failure(&request->failure);
    ofr_set_failure(&request->failure, OFFRAMP_RESOURCE_EXHAUSTED,
                    "an agent was lost; do not reuse the call's buffers, as there is no memory to withdraw them to");
  }
  request->pending = false;
  client->pending_count--;
  pthread_cond_broadcast(&client->progressed);
  if (request->detached)
    ofr_free_request(request);
  else if (client->event >= 0)
    eventfd_write(client->event, 1);
}

static void submit(offramp_request* request, offramp_v1_SessionRequest* message, int descriptor) {
  offramp_client* client = request->client;
  request->pending = true;
  if (client->pending_count++ == 0) {
    client->quiet_ticks = 0;
    client->next_tick_us = ofr_now_us() + HEARTBEAT_US;
  }
  message->id = request->id;
  if (!client->ended.code) {
    ofr_send(client, message, descriptor);
  } else {
    ofr_set_failure(&request->failure, client->ended.code, client->ended.message);
    retire(request, false);
  }
  if (!client->bypassed) return;
  // Only the socket wakes that thread.
  client->bypassed = false;
  ofr_tell(client, MESSAGE(ping, 0), -1);
}

// The request is with the agent when this returns, or has failed.
void ofr_ask(offramp_request* request, offramp_v1_SessionRequest* message) { submit(request, message, -1); }

// For a request whose answer changes nothing.
void ofr_tell(offramp_client* client, offramp_v1_SessionRequest* message, int descriptor) {
  offramp_request* request = client->ended.code ? NULL : ofr_new_request(client, NULL);
  if (!request) return;
  request->detached = true;
  submit(request, message, descriptor);
}

void ofr_dispatch(offramp_client* client, offramp_v1_SessionResponse* response) {
  const bool failed = response->which_body == offramp_v1_SessionResponse_error_tag;
  if (response->id == 0 && failed) {
    failure why;
    ofr_take_failure(&why, &response->body.error);
    ofr_end(client, why.code, why.message);
    ofr_clear_failure(&why);
  }
  offramp_request* request = response->id - 1 < client->request_count ? client->requests[response->id - 1] : NULL;
  if (!request || !request->pending) return;
  if (failed)
    ofr_take_failure(&request->failure, &response->body.error);
  else if (request->answered)
    request->answered(request, response);
  retire(request, failed && response->unfenced);
}

void ofr_end(offramp_client* client, offramp_code code, const char* message) {
  if (client->ended.code) return;
  ofr_set_failure(&client->ended, code, message);
  // A forked child has closed its copy, and leaves the connection and the shared pages to its parent.
  const bool connected = client->lane.fd >= 0;
  if (connected && client->epoll >= 0) epoll_ctl(client->epoll, EPOLL_CTL_DEL, client->lane.fd, NULL);
  // Not closed, as another thread may be polling it. This wakes that thread.
  if (connected) shutdown(client->lane.fd, SHUT_RDWR);
  for (size_t at = 0; at < client->request_count; at++) {
    offramp_request* request = client->requests[at];
    if (!request->pending) continue;
    ofr_set_failure(&request->failure, code, message);
    // With the agent gone, nobody can vouch that its DPU has stopped writing.
    retire(request, connected);
  }
}

void ofr_lose(offramp_client* client, const char* why) {
  char message[256];
  snprintf(message, sizeof message, "lost the agent at %s: %s", client->socket, why);
  ofr_end(client, OFFRAMP_UNAVAILABLE, message);
}

// The agent owns the deadlines of calls, so all that a client watches is that the agent lives. It counts ticks rather
// than seconds, because this process may have been computing, or frozen. Returns whether a ping is due.
bool ofr_count_silence(offramp_client* client) {
  const int64_t now_us = ofr_now_us();
  if (now_us < client->next_tick_us) return false;
  client->next_tick_us = now_us + HEARTBEAT_US;
  if (++client->quiet_ticks > SILENT_TICKS) ofr_lose(client, "it has been silent for 6 s");
  return !client->ended.code;
}
