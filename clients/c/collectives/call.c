// The rank's side of a collective, a send or a receive. Start reading at start_call, near the end.
//
// 1. start_call checks the arguments, binds each buffer (binding.h) and sends one Call message. A direct rank sends it
//    to its DPU, where core/native/plane reads it. Any other rank sends it to the host's agent (core/sessions/call.ts).
// 2. The engine runs the call. This process takes no part, and can compute.
// 3. A wait or a test (session/wait.c) reads the response, and passes it to take_result.
// 4. The wait that returns the request calls finish_call, which copies out a staged result and unbinds the buffers.
#include "call.h"

#include <sched.h>
#include <stdio.h>

#include "../arguments.h"
#include "../memory/copy.h"
#include "../session/request.h"
#include "../session/wait.h"
#include "access.h"
#include "binding.h"

// Collectives match across ranks by sequence number. Sends and receives match by tag, and take no number.
static uint64_t next_sequence(offramp_group* group, int collective) {
  return is_point_to_point(collective) ? 0 : group->sequence++;
}

static void send_refusal(offramp_group* group, int collective, offramp_code code, const char* message) {
  const offramp_v1_Failure refusal = {.code = (offramp_v1_ErrorCode)code, .message = ofr_short_text(message)};
  ofr_tell(group->client, group->channel,
           MESSAGE(call, .group = group->id, .sequence = next_sequence(group, collective), .collective = collective,
                   .has_refusal = true, .refusal = refusal),
           -1);
}

offramp_code ofr_refuse(offramp_group* group, int collective, offramp_code code) {
  send_refusal(group, collective, code, offramp_error_message());
  ofr_blame(group->rank);
  return code;
}

void offramp_refuse(offramp_group* group, offramp_collective collective, offramp_code code, const char* message) {
  lock(group->client);
  send_refusal(group, collective, code > OFFRAMP_OK && code <= OFFRAMP_INTERNAL ? code : OFFRAMP_INTERNAL, message);
  ofr_flush_and_unlock(group->client);
}

// Returns the buffer that receives the result.
static const binding* target_of(const offramp_request* request) {
  return &request->buffers.bindings[request->buffers.binding_count > 1];
}

// A leave goes through the agent and can overtake the rank's last direct calls. The DPU then fails those calls with
// NOT_FOUND, which would hide the cause.
static void report_early_leave(offramp_request* request) {
  const uint32_t rank = request->group->rank;
  char message[64];
  snprintf(message, sizeof message, "rank %u left the group with calls pending", rank);
  ofr_set_failure(&request->failure, OFFRAMP_PEER_LOST, message);
  if (!(request->failure.ranks = malloc(sizeof rank))) return;
  request->failure.ranks[request->failure.rank_count++] = rank;
}

static bool take_result(offramp_request* request, offramp_v1_SessionResponse* response) {
  const offramp_v1_CallResult* result = &response->body.result;
  const binding* target = target_of(request);
  if (request->failure.code == OFFRAMP_NOT_FOUND && request->group->left) report_early_leave(request);
  if (request->failure.code) return true;
  if (response->which_body != offramp_v1_SessionResponse_result_tag || result->offset > target->bytes ||
      result->length > target->bytes - result->offset || result->data.size > result->length) {
    ofr_set_failure(&request->failure, OFFRAMP_INTERNAL, "the agent answered with no result that fits the call");
    return true;
  }
  request->result.executed_on = (offramp_side)result->executed_on;
  request->result.sender = result->sender;
  request->result.count = result->length / request->buffers.width;
  request->result_offset = result->offset;
  request->result_bytes = result->length;
  if (result->data.size > 0) memcpy(target->memory + result->offset, result->data.data, result->data.size);
  return true;
}

// Fences the input as well as the output. A DPU that kept reading the input could pass the caller's later changes to
// ranks whose call succeeds. Staging segments need no fence, because they are discarded after a failure.
static void fence(offramp_request* request) {
  for (size_t at = 0; at < request->buffers.binding_count; at++) {
    const binding* binding = &request->buffers.bindings[at];
    segment* shared = binding->staging ? NULL : ofr_shared_segment(binding);
    if (!shared || ofr_fence(shared, request->failure.code)) continue;
    ofr_set_failure(&request->failure, OFFRAMP_RESOURCE_EXHAUSTED,
                    "an agent was lost; do not reuse the call's buffers, as there is not enough memory to fence them");
  }
}

// Releases the lock during the copy, so that other threads can go on.
static void copy_unlocked(offramp_client* client, void* to, const void* from, size_t bytes) {
  unlock(client);
  ofr_copy(to, from, bytes);
  lock(client);
}

void ofr_release_buffers(offramp_request* request, bool failed) {
  call_buffers* buffers = &request->buffers;
  ofr_untrack_access(request);
  while (buffers->binding_count > 0) ofr_unbind(request->client, &buffers->bindings[--buffers->binding_count], failed);
}

static void finish_call(offramp_request* request) {
  failure* failure = &request->failure;
  for (size_t at = 0; at < request->buffers.binding_count && !failure->code; at++) {
    const segment* used = request->buffers.bindings[at].allocation;
    if (used && used->fenced) {
      ofr_set_failure(failure, used->fenced,
                      "the buffer's memory was fenced off from the DPU when another call failed");
    }
  }
  const binding* target = target_of(request);
  const size_t offset = request->result_offset, bytes = request->result_bytes;
  if (!failure->code && bytes > 0) {
    if (target->staging)
      copy_unlocked(request->client, target->memory + offset, target->staging->address + offset, bytes);
    ofr_mark_written((extent){target->memory + offset, bytes});
  }
  ofr_release_buffers(request, failure->code != OFFRAMP_OK);
}

// Fills in the message, except for its buffers and sequence number.
static offramp_code read_message(const offramp_call* call, const offramp_group* group, offramp_v1_Call* read) {
  const offramp_collective kind = call->collective;
  const bool rooted = ofr_names_rank(call);
  if (!ofr_is_collective(kind)) return ofr_invalid("the collective is unknown (%d)", kind);
  if (rooted && call->root < 0) return ofr_invalid("there is no rank %d", call->root);
  if (call->algorithm && strlen(call->algorithm) > MAX_TEXT_BYTES) {
    return ofr_invalid("an algorithm's name has %d characters at most", MAX_TEXT_BYTES);
  }
  *read = (offramp_v1_Call){.group = group->id,
                            .collective = (offramp_v1_Collective)kind,
                            .type = (offramp_v1_DataType)call->type,
                            .op = (offramp_v1_ReduceOp)call->op,
                            .has_root = rooted,
                            .root = call->root,
                            .counts = {call->counts, call->counts ? group->size : 0},
                            .receive_counts = {call->receive_counts, call->receive_counts ? group->size : 0},
                            .has_reproducible = call->reproducible != 0,
                            .reproducible = call->reproducible > 0,
                            .tag = call->tag,
                            .algorithm = ofr_text(call->algorithm)};
  return ofr_read_timeout(call->timeout_ms, &read->timeout_ms);
}

static offramp_code check_pointers(const call_buffers* buffers) {
  const bool same = buffers->reads.start == buffers->writes.start && buffers->reads.bytes == buffers->writes.bytes;
  const offramp_code code = ofr_check_pointer(buffers->writes, true);
  return code || same ? code : ofr_check_pointer(buffers->reads, false);
}

// Binds each buffer, and copies the input if it is staged.
static offramp_code bind_buffers(offramp_request* request) {
  offramp_group* group = request->group;
  call_buffers* buffers = &request->buffers;
  binding* source = &buffers->bindings[0];
  const channel* channel_at_start = group->channel;
  for (size_t at = 0; at < buffers->binding_count; at++) {
    const bool written = at == buffers->binding_count - 1 && buffers->writes.bytes > 0;
    const offramp_code code = ofr_bind(request->client, group->channel, &buffers->bindings[at], written);
    if (code) return code;
  }
  const extent reads = buffers->reads;
  if (reads.bytes == 0) return OFFRAMP_OK;
  if (source->staging) {
    copy_unlocked(request->client, source->staging->address + (reads.start - source->memory), reads.start, reads.bytes);
  } else if (source->operand.which_place == offramp_v1_Operand_zeros_tag) {
    source->operand.which_place = offramp_v1_Operand_data_tag;
    source->operand.place.data = (span){source->memory, source->bytes};
  }
  // The copy releases the lock, so the group may have lost its channel meanwhile.
  if (group->channel == channel_at_start) return OFFRAMP_OK;
  return ofr_fail(OFFRAMP_PEER_LOST, "the group ended as the call began");
}

static offramp_code start_call(offramp_group* group, size_t call_bytes, const offramp_call* given,
                               offramp_request** made) {
  offramp_request* request = ofr_new_request(group->client, group);
  if (!request) return ofr_last_code();
  call_buffers* buffers = &request->buffers;
  offramp_v1_SessionRequest* message = MESSAGE(call, 0);
  offramp_v1_Call* sent = &message->body.call;
  offramp_call call;
  offramp_code code = ofr_read_struct(&call, sizeof call, given, call_bytes);
  if (!code) code = read_message(&call, group, sent);
  if (!code) code = ofr_read_buffers(&call, group, buffers);
  if (!code) code = check_pointers(buffers);
  if (!code) code = ofr_track_access(request);
  if (!code) code = bind_buffers(request);
  if (code) {
    ofr_refuse(group, call.collective, code);
    ofr_release_buffers(request, true);
    ofr_free_request(request);
    return code;
  }
  sent->sequence = next_sequence(group, call.collective);
  sent->has_buffer = buffers->binding_count > 0;
  sent->buffer = buffers->bindings[0].operand;
  sent->has_into = buffers->binding_count > 1;
  sent->into = buffers->bindings[1].operand;
  request->answered = take_result;
  request->fence = fence;
  request->finish = finish_call;
  ofr_ask(*made = request, group->channel, message);
  return OFFRAMP_OK;
}

offramp_code offramp_start_sized(offramp_group* group, size_t call_bytes, const offramp_call* call,
                                 offramp_request** request) {
  offramp_client* client = group->client;
  *request = NULL;
  lock(client);
  const offramp_code code = start_call(group, call_bytes, call, request);
  const call_buffers* buffers = code ? NULL : &(*request)->buffers;
  const bool large =
      buffers && (buffers->reads.bytes > SMALL_BUFFER_BYTES || buffers->writes.bytes > SMALL_BUFFER_BYTES);
  ofr_flush_and_unlock(client);
  // A collective makes no progress until every rank has started it. Yield, so that a rank that shares this core can
  // start its call before this rank computes. On an idle core the yield returns at once.
  if (large) sched_yield();
  return code;
}
