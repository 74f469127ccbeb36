#include "embedding.h"

#include <pb_decode.h>

#include "collectives/binding.h"
#include "groups/group.h"
#include "groups/members.h"
#include "memory/allocations.h"
#include "memory/staging.h"
#include "session/client.h"
#include "session/request.h"
#include "session/session.h"
#include "session/wait.h"

// How long to wait for a full socket to drain, so that a call has been sent when it returns.
#define FLUSH_WAIT_US 100000

// Keeps only the first response. A join has a second one, for admission, which only the library needs.
static void keep_response(offramp_request* request, const offramp_v1_SessionResponse* response, span encoded) {
  if (request->kept.data || response->which_body == offramp_v1_SessionResponse_error_tag) return;
  const bool of_call = request->group && response->which_body == offramp_v1_SessionResponse_result_tag;
  const span wanted = of_call ? response->body.result.algorithm : encoded;
  void* const copy = malloc(wanted.size + 1);
  if (!copy) {
    ofr_set_failure(&request->failure, OFFRAMP_RESOURCE_EXHAUSTED, "this process is out of memory");
    return;
  }
  if (wanted.size > 0) memcpy(copy, wanted.data, wanted.size);
  request->kept = (span){copy, wanted.size};
}

static void enqueue(offramp_request* request) {
  offramp_client* client = request->client;
  *(client->finished ? &client->last_finished->next_finished : &client->finished) = request;
  client->last_finished = request;
}

static bool is_flushed(const void* client) { return ofr_is_flushed(client); }

// After one wait has timed out, stop waiting and let the event loop send the backlog.
static void flush_briefly(offramp_client* client) {
  client->backlogged = !ofr_sleep_until(client, is_flushed, client, client->backlogged ? 0 : FLUSH_WAIT_US);
}

static const embedder EMBEDDER = {.on_response = keep_response, .on_retire = enqueue, .flush = flush_briefly};

offramp_client* ofr_embed(const char* socket) {
  offramp_client* client = ofr_new_client(socket);
  if (!client) return NULL;
  client->embedder = &EMBEDDER;
  if (!ofr_dial(client)) {
    if (offramp_descriptor(client) >= 0) return client;
    ofr_fail(OFFRAMP_RESOURCE_EXHAUSTED, "this process has too many open files; raise `ulimit -n`");
  }
  ofr_free_client(client);
  return NULL;
}

void ofr_end_embedded(offramp_client* client, offramp_code code, const char* message) {
  ofr_end(client, code, message);
  ofr_drop_idle(client);
  ofr_close_descriptors(client);
}

void ofr_free_embedded(offramp_client* client) { ofr_free_client(client); }

offramp_code ofr_check_session(const offramp_client* client) { return ofr_report(&client->ended); }

int ofr_idle_ms(const offramp_client* client) {
  const int64_t left_us = client->pending_count > 0 ? client->next_tick_us - ofr_now_us() : HEARTBEAT_US;
  return left_us > 0 ? left_us / 1000 + 1 : 1;
}

uint32_t ofr_next_number(offramp_client* client) { return ++client->last_number; }

offramp_group* ofr_find_group(const offramp_client* client, uint32_t number) {
  offramp_group* group = client->groups;
  while (group && (group->id != number || group->left)) group = group->next;
  return group;
}

static void note_unfenced(offramp_request* request) { request->unfenced = true; }

static bool take_descriptor(offramp_request* request, offramp_v1_SessionResponse* response) {
  request->has_descriptor = response->which_body != offramp_v1_SessionResponse_error_tag;
  if (request->has_descriptor) request->descriptor = ofr_take_descriptor(&request->client->lane);
  return true;
}

static void end_group(offramp_client* client, uint32_t number, bool leaves) {
  offramp_group* group = ofr_find_group(client, number);
  if (!group) return;
  route_through_agent(group);
  if ((group->left = leaves)) ofr_drop_group(group);
}

// Updates the library's groups for a forwarded message. Returns true if it changed the message.
static bool track_groups(offramp_request* request, offramp_v1_SessionRequest* message) {
  offramp_client* client = request->client;
  switch (message->which_body) {
    case offramp_v1_SessionRequest_join_tag:
      ofr_expect_group(request, message->body.join.group);
      break;
    case offramp_v1_SessionRequest_split_tag: {
      offramp_group* group = ofr_find_group(client, message->body.split.group);
      ofr_expect_group(request, message->body.split.new_group);
      if (group) message->body.split.sequence = group->sequence++;
      return true;
    }
    case offramp_v1_SessionRequest_shrink_tag:
      ofr_expect_group(request, message->body.shrink.new_group);
      break;
    case offramp_v1_SessionRequest_abort_tag:
      end_group(client, message->body.abort.group, false);
      break;
    case offramp_v1_SessionRequest_leave_tag:
      end_group(client, message->body.leave.group, true);
      break;
    case offramp_v1_SessionRequest_open_tag:
      request->answered = take_descriptor;
      break;
  }
  return false;
}

offramp_request* ofr_forward(offramp_client* client, const void* encoded, size_t bytes) {
  lock(client);
  offramp_request* request = ofr_new_request(client, NULL);
  if (request) {
    offramp_v1_SessionRequest message = {0};
    pb_istream_t stream = pb_istream_from_buffer(encoded, bytes);
    request->fence = note_unfenced;
    if (pb_decode_noinit(&stream, offramp_v1_SessionRequest_fields, &message) && track_groups(request, &message))
      ofr_ask(request, NULL, &message);
    else
      ofr_send_encoded(ofr_await(request, NULL), request->id, (span){encoded, bytes});
    pb_release(offramp_v1_SessionRequest_fields, &message);
  }
  ofr_flush_and_unlock(client);
  return request;
}

bool ofr_collect(offramp_client* client, ofr_outcome* outcome) {
  offramp_request* request = client->finished;
  if (!request) return false;
  client->finished = request->next_finished;
  *outcome = (ofr_outcome){.request = request,
                           .unfenced = request->unfenced,
                           .text = (char*)request->kept.data,
                           .text_bytes = request->kept.size,
                           .descriptor = request->has_descriptor ? request->descriptor : -1,
                           .result_offset = request->result_offset,
                           .result_bytes = request->result_bytes};
  outcome->code = offramp_test(request, &outcome->result);
  return true;
}

ofr_segment* ofr_adopt_segment(offramp_client* client, uint32_t number, void* address, size_t bytes) {
  if (offramp_register(client, address, bytes)) return NULL;
  segment* adopted = ofr_find_allocation(client, address, bytes);
  adopted->id = number;
  return adopted;
}

bool ofr_disown_segment(offramp_client* client, ofr_segment* adopted) {
  if (adopted->users > 0) return false;
  adopted->id = 0;
  return offramp_deregister(client, adopted->address) == OFFRAMP_OK;
}

void ofr_use_segment(ofr_segment* adopted) { adopted->users++; }

ofr_segment* ofr_stage(offramp_client* client, size_t bytes) { return ofr_take_staging(client, bytes, true); }

void ofr_release_segment(offramp_client* client, ofr_segment* segment, bool failed) {
  binding use = segment->registered ? (binding){.allocation = segment} : (binding){.staging = segment};
  ofr_unbind(client, &use, failed || segment->fenced);
}

// A staging segment is only marked, so that it is discarded when it is released.
bool ofr_fence_segment(ofr_segment* segment, offramp_code why) {
  if (segment->registered) return ofr_fence(segment, why);
  segment->fenced = why;
  return true;
}

ofr_segment_state ofr_state_of(const ofr_segment* segment) {
  return (ofr_segment_state){segment->id, segment->address, segment->bytes, segment->fenced};
}

bool ofr_trim_staging(offramp_client* client) {
  const bool any = client->idle_count > 0;
  ofr_drop_idle(client);
  return any;
}
