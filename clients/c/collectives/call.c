#include "call.h"

#include <sched.h>
#include <stdio.h>

#include "../arguments.h"
#include "../memory/copy.h"
#include "../session/request.h"
#include "../session/wait.h"
#include "access.h"
#include "binding.h"

static uint64_t take_turn(offramp_group* group, int collective) {
  return is_point_to_point(collective) ? 0 : group->sequence++;
}

static void send_refusal(offramp_group* group, int collective, offramp_code code, const char* message) {
  const offramp_v1_Failure refusal = {.code = (offramp_v1_ErrorCode)code, .message = ofr_short_text(message)};
  ofr_tell(group->client, group->channel,
           MESSAGE(call, .group = group->id, .sequence = take_turn(group, collective), .collective = collective,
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

static const carrier* target_of(const offramp_request* request) {
  return &request->cargo.carriers[request->cargo.carrier_count > 1];
}

// A rank's leaving may reach its DPU before its last calls do.
static void blame_leaving(offramp_request* request) {
  const uint32_t rank = request->group->rank;
  char message[64];
  snprintf(message, sizeof message, "rank %u left the group with calls pending", rank);
  ofr_set_failure(&request->failure, OFFRAMP_PEER_LOST, message);
  if (!(request->failure.ranks = malloc(sizeof rank))) return;
  request->failure.ranks[request->failure.rank_count++] = rank;
}

static bool take_result(offramp_request* request, offramp_v1_SessionResponse* response) {
  const offramp_v1_CallResult* result = &response->body.result;
  const carrier* target = target_of(request);
  if (request->failure.code == OFFRAMP_NOT_FOUND && request->group->left) blame_leaving(request);
  if (request->failure.code) return true;
  if (response->which_body != offramp_v1_SessionResponse_result_tag || result->offset > target->bytes ||
      result->length > target->bytes - result->offset || result->data.size > result->length) {
    ofr_set_failure(&request->failure, OFFRAMP_INTERNAL, "the agent answered with no result that fits the call");
    return true;
  }
  request->result.executed_on = (offramp_side)result->executed_on;
  request->result.sender = result->sender;
  request->result.count = result->length / request->cargo.width;
  request->result_offset = result->offset;
  request->result_bytes = result->length;
  if (result->data.size > 0) memcpy(target->memory + result->offset, result->data.data, result->data.size);
  return true;
}

// The input too: a DPU that goes on reading it would pass the caller's later changes to ranks that yet succeed. A
// staging segment is simply never used again.
static void fence(offramp_request* request) {
  for (size_t at = 0; at < request->cargo.carrier_count; at++) {
    const carrier* carrier = &request->cargo.carriers[at];
    segment* shared = carrier->staging ? NULL : ofr_shared_segment(carrier);
    if (!shared || ofr_fence(shared, request->failure.code)) continue;
    ofr_set_failure(&request->failure, OFFRAMP_RESOURCE_EXHAUSTED,
                    "an agent was lost; do not reuse the call's buffers, as there is no memory to withdraw them to");
  }
}

// Other threads may go on meanwhile.
static void copy_unlocked(offramp_client* client, void* to, const void* from, size_t bytes) {
  unlock(client);
  ofr_copy(to, from, bytes);
  lock(client);
}

void ofr_release_cargo(offramp_request* request, bool failed) {
  cargo* cargo = &request->cargo;
  ofr_end_claim(request);
  while (cargo->carrier_count > 0) ofr_release(request->client, &cargo->carriers[--cargo->carrier_count], failed);
}

static void finish(offramp_request* request) {
  failure* failure = &request->failure;
  for (size_t at = 0; at < request->cargo.carrier_count && !failure->code; at++) {
    const segment* used = request->cargo.carriers[at].allocation;
    if (used && used->fenced) {
      ofr_set_failure(failure, used->fenced, "the buffer's memory was withdrawn when another call failed");
    }
  }
  const carrier* target = target_of(request);
  const size_t offset = request->result_offset, bytes = request->result_bytes;
  if (!failure->code && bytes > 0) {
    if (target->staging)
      copy_unlocked(request->client, target->memory + offset, target->staging->address + offset, bytes);
    ofr_mark_written((extent){target->memory + offset, bytes});
  }
  ofr_release_cargo(request, failure->code != OFFRAMP_OK);
}

// All but its buffers, and its turn.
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

static offramp_code check_pointers(const cargo* cargo) {
  const bool same = cargo->reads.start == cargo->writes.start && cargo->reads.bytes == cargo->writes.bytes;
  const offramp_code code = ofr_check_pointer(cargo->writes, true);
  return code || same ? code : ofr_check_pointer(cargo->reads, false);
}

// Gives each buffer its way to the engine, and copies in what has to be staged.
static offramp_code load(offramp_request* request) {
  offramp_group* group = request->group;
  cargo* cargo = &request->cargo;
  carrier* source = &cargo->carriers[0];
  const channel* way = group->channel;
  for (size_t at = 0; at < cargo->carrier_count; at++) {
    const bool written = at == cargo->carrier_count - 1 && cargo->writes.bytes > 0;
    const offramp_code code = ofr_carry(request->client, group->channel, &cargo->carriers[at], written);
    if (code) return code;
  }
  const extent reads = cargo->reads;
  if (reads.bytes == 0) return OFFRAMP_OK;
  if (source->staging) {
    copy_unlocked(request->client, source->staging->address + (reads.start - source->memory), reads.start, reads.bytes);
  } else if (source->operand.which_place == offramp_v1_Operand_zeros_tag) {
    source->operand.which_place = offramp_v1_Operand_data_tag;
    source->operand.place.data = (span){source->memory, source->bytes};
  }
  return group->channel == way ? OFFRAMP_OK : ofr_fail(OFFRAMP_PEER_LOST, "the group ended as the call began");
}

static offramp_code start(offramp_group* group, size_t call_bytes, const offramp_call* given, offramp_request** made) {
  offramp_request* request = ofr_new_request(group->client, group);
  if (!request) return ofr_last_code();
  cargo* cargo = &request->cargo;
  offramp_v1_SessionRequest* message = MESSAGE(call, 0);
  offramp_v1_Call* sent = &message->body.call;
  offramp_call call;
  offramp_code code;
  if ((code = ofr_read_struct(&call, sizeof call, given, call_bytes)) || (code = read_message(&call, group, sent)) ||
      (code = ofr_read_cargo(&call, group, cargo)) || (code = check_pointers(cargo)) || (code = ofr_claim(request)) ||
      (code = load(request))) {
    ofr_refuse(group, call.collective, code);
    ofr_release_cargo(request, true);
    ofr_free_request(request);
    return code;
  }
  sent->sequence = take_turn(group, call.collective);
  sent->has_buffer = cargo->carrier_count > 0;
  sent->buffer = cargo->carriers[0].operand;
  sent->has_into = cargo->carrier_count > 1;
  sent->into = cargo->carriers[1].operand;
  request->answered = take_result;
  request->fence = fence;
  request->finish = finish;
  ofr_ask(*made = request, group->channel, message);
  return OFFRAMP_OK;
}

offramp_code offramp_start_sized(offramp_group* group, size_t call_bytes, const offramp_call* call,
                                 offramp_request** request) {
  offramp_client* client = group->client;
  *request = NULL;
  lock(client);
  const offramp_code code = start(group, call_bytes, call, request);
  const cargo* cargo = code ? NULL : &(*request)->cargo;
  const bool large = cargo && (cargo->reads.bytes > SMALL_BUFFER_BYTES || cargo->writes.bytes > SMALL_BUFFER_BYTES);
  ofr_flush_and_unlock(client);
  // No rank's call moves until all have started it, so one that shares this core should start before this one computes.
  // On a core of its own this returns at once.
  if (large) sched_yield();
  return code;
}
