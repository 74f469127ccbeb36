#include "session.h"

#include <inttypes.h>
#include <pb_decode.h>
#include <stdio.h>
#include <sys/socket.h>

#include "../direct/direct.h"
#include "request.h"

// A direct lane must connect within the silence limit plus this time.
#define CONNECT_SECONDS 6

void ofr_end(offramp_client* client, offramp_code code, const char* message) {
  if (client->ended.code) return;
  ofr_set_failure(&client->ended, code, message);
  // A forked child leaves the connections and the shared pages to its parent.
  const bool forked = client->lane.fd < 0;
  // Leave the socket in the epoll set, so that the shutdown wakes the polling thread. That thread then removes it.
  if (client->polling)
    shutdown(client->lane.fd, SHUT_RDWR);
  else if (!forked)
    ofr_hang_up(&client->lane);
  for (offramp_group* group = client->groups; group; group = group->next) group->channel = NULL;
  for (channel* next; client->channels; client->channels = next) {
    next = client->channels->next;
    ofr_close_channel(client->channels, forked);
  }
  for (offramp_group* group = client->groups; group; group = group->next) {
    if (group->one_sided) group->end_one_sided(group, forked ? OFFRAMP_OK : code);
  }
  for (size_t at = 0; at < client->request_count; at++) {
    offramp_request* request = client->requests[at];
    if (!request->pending) continue;
    ofr_set_failure(&request->failure, code, client->ended.message);
    // With the agent gone, nothing confirms that the DPU has stopped writing to segments.
    ofr_retire(request, !forked);
  }
}

static void lose_agent(offramp_client* client, const char* why) {
  char message[256];
  snprintf(message, sizeof message, "lost the agent at %s: %s", client->socket, why ? why : "it is gone");
  ofr_end(client, OFFRAMP_UNAVAILABLE, message);
}

static void dispatch(offramp_client* client, channel* channel, lane* lane, span message) {
  offramp_v1_SessionResponse response = {0};
  pb_istream_t stream = pb_istream_from_buffer(message.data, message.size);
  if (!pb_decode_noinit(&stream, offramp_v1_SessionResponse_fields, &response)) {
    ofr_break_lane(lane, OFFRAMP_UNAVAILABLE, "its response cannot be decoded");
    return;
  }
  if (!channel && response.id == 0 && response.which_body == offramp_v1_SessionResponse_error_tag) {
    failure why = {0};
    ofr_take_failure(&why, &response.body.error);
    ofr_end(client, why.code, why.message);
    ofr_clear_failure(&why);
  }
  if (!channel && response.which_body == offramp_v1_SessionResponse_pong_tag && response.body.pong.silence_seconds) {
    client->silence_seconds = response.body.pong.silence_seconds;
  }
  ofr_answer(client, channel, &response, message);
  if (response.which_body != offramp_v1_SessionResponse_result_tag) {
    pb_release(offramp_v1_SessionResponse_fields, &response);
  }
}

// `channel` is NULL for the lane to the agent.
static void serve(offramp_client* client, channel* channel, lane* lane) {
  ofr_flush(lane);
  for (bool more = true; more && !client->ended.code;) {
    more = ofr_receive(lane);
    for (record next; !client->ended.code && ofr_next_record(lane, &next);) {
      if (next.kind == RECORD_FRAME)
        dispatch(client, channel, lane, next.payload);
      else
        ofr_advance(client, channel, &next);
    }
  }
}

static void serve_agent(offramp_client* client) {
  const failure* broken = &client->lane.broken;
  client->quiet_ticks = 0;
  serve(client, NULL, &client->lane);
  if (broken->code == OFFRAMP_UNAVAILABLE) lose_agent(client, broken->message);
  if (broken->code) ofr_end(client, broken->code, broken->message);
}

static void serve_channel(offramp_client* client, uint32_t number) {
  channel* channel = client->channels;
  while (channel && channel->lane.number != number) channel = channel->next;
  if (!channel) return;
  serve(client, channel, &channel->lane);
  if (channel->stage != READY && !channel->lane.broken.code) ofr_advance(client, channel, NULL);
  if (channel->lane.broken.code) ofr_lose_channel(client, channel);
}

// The agents enforce call timeouts, and the host's agent watches the DPU, so a client only checks that its agent is
// alive. It counts ticks and not seconds, because this process may have been computing or frozen.
static void count_silence(offramp_client* client) {
  const int64_t now_us = ofr_now_us();
  if (now_us < client->next_tick_us) return;
  client->next_tick_us = now_us + HEARTBEAT_US;
  client->quiet_ticks++;
  ofr_tell(client, NULL, MESSAGE(ping, 0), -1);
  for (channel* channel = client->channels; channel; channel = channel->next) {
    const int64_t limit = client->silence_seconds + CONNECT_SECONDS;
    if (channel->stage == READY || ++channel->ticks <= limit) continue;
    char why[64];
    snprintf(why, sizeof why, "its DPU did not reach it in %" PRId64 " s", limit);
    ofr_break_lane(&channel->lane, OFFRAMP_UNAVAILABLE, why);
  }
}

// A direct rank waits two ticks longer, so that its DPU notices the silent agent first. If the rank hung up first, the
// DPU would tell the other ranks that this rank had exited.
static bool is_agent_silent(const offramp_client* client) {
  return client->quiet_ticks > client->silence_seconds + (client->channels ? 2 : 0);
}

void ofr_handle(offramp_client* client, const struct epoll_event* events, int count) {
  ofr_mute_errors(true);
  // Serve the agent first, because its loss may be the cause of an error from the DPU.
  for (int at = 0; at < count; at++) {
    if (events[at].data.u32 == 0) client->ended.code ? ofr_hang_up(&client->lane) : serve_agent(client);
  }
  for (int at = 0; at < count; at++) serve_channel(client, events[at].data.u32);
  if (client->pending_count > 0) count_silence(client);
  if (!client->ended.code && is_agent_silent(client)) {
    char why[64];
    snprintf(why, sizeof why, "it has been silent for %" PRId64 " s", client->silence_seconds);
    lose_agent(client, why);
  }
  ofr_mute_errors(false);
}

bool ofr_is_flushed(const offramp_client* client) {
  for (const channel* channel = client->channels; channel; channel = channel->next) {
    if (channel->lane.oldest) return false;
  }
  return client->ended.code || !client->lane.oldest;
}
