// One collective, send or receive, from its start until its result is in the caller's memory.
#include "copy.h"
#include "internal.h"

// Worth a nap to get under way.
#define LARGE_BYTES (1 << 20)

static uint64_t take_turn(offramp_group* group, int collective) {
  return is_point_to_point(collective) ? 0 : group->sequence++;
}

static void send_refusal(offramp_group* group, int collective, offramp_code code, const char* message) {
  const offramp_v1_Failure refusal = {.code = (offramp_v1_ErrorCode)code, .message = ofr_short_text(message)};
  ofr_tell(group->client,
           MESSAGE(call, .group = group->id, .sequence = take_turn(group, collective), .collective = collective,
                   .has_refusal = true, .refusal = refusal),
           -1);
}

// A collective that this rank cannot make still takes its turn, so that it fails on all, with this thread's error.
offramp_code ofr_refuse(offramp_group* group, int collective, offramp_code code) {
  send_refusal(group, collective, code, offramp_error_message());
  ofr_blame(group->rank);
  return code;
}

void offramp_refuse(offramp_group* group, offramp_collective collective, offramp_code code, const char* message) {
  lock(group->client);
  send_refusal(group, collective, code > OFFRAMP_OK && code <= OFFRAMP_INTERNAL ? code : OFFRAMP_INTERNAL, message);
  unlock(group->client);
}

static void take_result(offramp_request* request, offramp_v1_SessionResponse* response) {
  const offramp_v1_CallResult* result = &response->body.result;
  const carrier* target = &request->carriers[request->carrier_count > 1];
  if (response->which_body != offramp_v1_SessionResponse_result_tag || result->offset > target->bytes ||
      result->length > target->bytes - result->offset || result->data.size > result->length) {
    ofr_set_failure(&request->failure, OFFRAMP_INTERNAL, "the agent answered with no result that fits the call");
    return;
  }
  request->result.executed_on = (offramp_side)result->executed_on;
  request->result.sender = result->sender;
  request->result.count = result->length / request->width;
  request->result_offset = result->offset;
  request->result_bytes = result->length;
  if (result->data.size > 0) memcpy(target->memory + result->offset, result->data.data, result->data.size);
}

// Other threads may go on meanwhile.
static void copy_unlocked(offramp_client* client, void* to, const void* from, size_t bytes) {
  unlock(client);
  ofr_copy(to, from, bytes);
  lock(client);
}

static offramp_code read_signature(const offramp_call* call, signature* read) {
  const offramp_collective kind = call->collective;
  const bool rooted = kind == OFFRAMP_BROADCAST || kind == OFFRAMP_REDUCE || kind == OFFRAMP_GATHER ||
                      kind == OFFRAMP_SCATTER || kind == OFFRAMP_SEND ||
                      (kind == OFFRAMP_RECEIVE && call->root != OFFRAMP_ANY_RANK);
  if (kind < OFFRAMP_BARRIER || kind > OFFRAMP_RECEIVE) return ofr_invalid("the collective is unknown (%d)", kind);
  if (rooted && call->root < 0) return ofr_invalid("there is no rank %d", call->root);
  if (call->algorithm && strlen(call->algorithm) > MAX_TEXT_BYTES) {
    return ofr_invalid("an algorithm's name has %d characters at most", MAX_TEXT_BYTES);
  }
  *read = (signature){.collective = kind,
                      .type = call->type,
                      .op = call->op,
                      .root = rooted ? call->root : -1,
                      .reproducible = call->reproducible};
  return ofr_read_timeout(call->timeout_ms, &read->timeout_ms);
}

// Gives each buffer its way to the agent, and copies in what has to be staged.
static offramp_code load(offramp_request* request, const cargo* cargo, signature* signature) {
  request->width = cargo->width;
  signature->has_into = cargo->carrier_count > 1;
  for (size_t at = 0; at < cargo->carrier_count; at++) {
    carrier* next = &request->carriers[request->carrier_count++];
    *next = cargo->carriers[at];
    const offramp_code code = ofr_carry(request->client, next);
    if (code) return code;
    signature->ranges[at].segment = next->segment ? next->segment->id : 0;
    signature->ranges[at].offset = next->offset;
    signature->ranges[at].length = next->bytes;
  }
  const offramp_code code = ofr_claim(request, cargo);
  const carrier* source = &request->carriers[0];
  const extent reads = request->reads;
  if (!code && reads.bytes > 0 && source->segment) {
    copy_unlocked(request->client, source->segment->address + (reads.start - source->memory), reads.start, reads.bytes);
  }
  return code;
}

static void release(offramp_request* request, bool failed) {
  while (request->carrier_count > 0) ofr_release(request->client, &request->carriers[--request->carrier_count], failed);
}

// Counts and names are in the caller's memory, and may have changed by the next call.
static bool can_plan(const offramp_request* request, const offramp_call* call) {
  return request->carrier_count > 0 && request->carriers[0].segment &&
         request->carriers[request->carrier_count - 1].segment && !is_point_to_point(call->collective) &&
         !call->counts && !call->receive_counts && !call->algorithm;
}

static void send_in_full(offramp_request* request, const offramp_call* call, const signature* signature) {
  offramp_group* group = request->group;
  offramp_v1_SessionRequest* message = MESSAGE(call, 0);
  offramp_v1_Call* full = &message->body.call;
  *full = ofr_call_of(group, signature);
  full->sequence = take_turn(group, call->collective);
  full->counts = (span){call->counts, call->counts ? group->size : 0};
  full->receive_counts = (span){call->receive_counts, call->receive_counts ? group->size : 0};
  full->tag = call->tag;
  full->algorithm = ofr_text(call->algorithm);
  const carrier* source = &request->carriers[0];
  if (!source->segment && request->reads.bytes > 0) {
    full->buffer.which_place = offramp_v1_Operand_data_tag;
    full->buffer.place.data = (span){source->memory, source->bytes};
  }
  ofr_ask(request, message);
}

static offramp_code start(offramp_group* group, size_t call_bytes, const offramp_call* given, offramp_request** made) {
  offramp_request* request = ofr_new_request(group->client, group);
  if (!request) return group->client->ended.code;
  offramp_call call;
  signature signature;
  cargo cargo;
  offramp_code code;
  if ((code = ofr_read_struct(&call, sizeof call, given, call_bytes)) || (code = read_signature(&call, &signature)) ||
      (code = ofr_read_cargo(&call, group, &cargo)) || (code = load(request, &cargo, &signature))) {
    ofr_refuse(group, call.collective, code);
    release(request, true);
    ofr_free_request(request);
    return code;
  }
  request->answered = take_result;
  const uint32_t plan = can_plan(request, &call) ? ofr_find_plan(request, &signature) : 0;
  if (plan)
    ofr_ask(request, MESSAGE(start, .group = group->id, .sequence = group->sequence++, .plan = plan));
  else
    send_in_full(request, &call, &signature);
  *made = request;
  return OFFRAMP_OK;
}

static bool is_large(const offramp_request* request) {
  size_t bytes = 0;
  for (size_t at = 0; at < request->carrier_count; at++) bytes += request->carriers[at].bytes;
  return bytes >= LARGE_BYTES;
}

offramp_code offramp_start_sized(offramp_group* group, size_t call_bytes, const offramp_call* call,
                                 offramp_request** request) {
  offramp_client* client = group->client;
  *request = NULL;
  lock(client);
  const offramp_code code = start(group, call_bytes, call, request);
  // Behind other calls, the DPU has work meanwhile.
  const bool urgent = !code && client->pending_count == 1 && is_large(*request);
  const int lane_fd = client->lane.fd;
  unlock(client);
  if (urgent) ofr_hand_over(lane_fd);
  return code;
}

// Once it has been answered. A request that is no call has nothing to finish.
void ofr_finish_call(offramp_request* request) {
  if (request->carrier_count == 0) return;
  failure* failure = &request->failure;
  for (size_t at = 0; at < request->carrier_count && !failure->code; at++) {
    const segment* used = request->carriers[at].segment;
    if (used && used->fenced) {
      ofr_set_failure(failure, used->fenced, "the buffer's memory was withdrawn when another call failed");
    }
  }
  const carrier* target = &request->carriers[request->carrier_count - 1];
  if (!failure->code && target->segment && target->segment->staging) {
    const size_t offset = request->result_offset;
    copy_unlocked(request->client, target->memory + offset, target->segment->address + offset, request->result_bytes);
  }
  if (request->repeat) ofr_note_repeat(request);
  release(request, failure->code != OFFRAMP_OK);
}
