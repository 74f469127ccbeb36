// The calls that use no queue: notifications, atomics, passive messages and health.
#include <endian.h>

#include "../collectives/call.h"
#include "state.h"

// Returns the caller's output pointer, or NULL if the request has failed.
static void* output(const offramp_request* request, size_t which) {
  return request->failure.code ? NULL : request->one_sided.outputs[which];
}

static bool take_notification(offramp_request* request, offramp_v1_SessionResponse* response) {
  const offramp_v1_OneSidedResult result = ofr_result_of(request, response);
  request->one_sided.values[0] = result.notification;
  request->one_sided.values[1] = result.value;
  return true;
}

static void finish_notification(offramp_request* request) {
  // After a fence, the data that the notification announces went to the old pages.
  const own_segment* own = ofr_peek_segment(request->group, request->number);
  ofr_check_not_fenced(request, own ? own->allocation : NULL);
  uint32_t* id = output(request, 0);
  if (id) *id = request->one_sided.values[0];
}

offramp_code offramp_notification_wait(offramp_group* group, uint32_t segment, uint32_t first, uint32_t count,
                                       int64_t timeout_ms, uint32_t* id, offramp_request** request) {
  offramp_v1_OneSided* op = OP(wait_some, .segment = segment, .first = first, .count = count);
  offramp_request* started = NULL;
  offramp_code code;
  if (!(code = ofr_enter(group)) &&
      !(code = ofr_read_wait(timeout_ms, &op->op.wait_some.has_timeout_ms, &op->op.wait_some.timeout_ms)) &&
      !(code = ofr_start_op(group, op, take_notification, &started))) {
    started->number = segment;
    started->finish = finish_notification;
    started->one_sided.outputs[0] = id;
  }
  return ofr_exit(group, code, started, request);
}

offramp_code offramp_notification_reset(offramp_group* group, uint32_t segment, uint32_t id, uint32_t* old) {
  uint64_t values[2];
  offramp_code code = ofr_enter(group);
  if (!code) code = ofr_run_op(group, OP(reset_notification, segment, id), take_notification, values);
  if (!code && old) *old = values[1];
  return ofr_exit(group, code, NULL, NULL);
}

// Fails the request unless the answer has as many bytes as it should.
static void take_bytes(offramp_request* request, span found, void* into, size_t bytes) {
  if (request->failure.code) return;
  if (found.size == bytes)
    memcpy(into, found.data, bytes);
  else
    ofr_set_failure(&request->failure, OFFRAMP_INTERNAL, "the agent answered with no result that fits the call");
}

static bool take_word(offramp_request* request, offramp_v1_SessionResponse* response) {
  take_bytes(request, ofr_result_of(request, response).old, request->one_sided.values, sizeof(uint64_t));
  return true;
}

static void finish_atomic(offramp_request* request) {
  uint64_t* old = output(request, 0);
  if (old) *old = le64toh(request->one_sided.values[0]);
}

// `expected` is NULL for a sum.
static offramp_code update(offramp_group* group, int32_t rank, uint32_t segment, uint64_t offset,
                           const uint64_t* expected, uint64_t value, uint64_t* old, offramp_request** request) {
  const uint64_t words[] = {htole64(value), expected ? htole64(*expected) : 0};
  offramp_v1_OneSided* op =
      OP(atomic, rank, segment, offset, {words, sizeof *words}, {words + 1, expected ? sizeof *words : 0});
  offramp_request* started = NULL;
  offramp_code code;
  if (!(code = ofr_enter(group)) && !(code = ofr_check_rank(group, rank)) &&
      !(code = ofr_check_offset(offset, sizeof *words)) && !(code = ofr_start_op(group, op, take_word, &started))) {
    started->finish = finish_atomic;
    started->one_sided.outputs[0] = old;
  }
  return ofr_exit(group, code, started, request);
}

offramp_code offramp_fetch_add(offramp_group* group, int32_t rank, uint32_t segment, uint64_t offset, uint64_t value,
                               uint64_t* old, offramp_request** request) {
  return update(group, rank, segment, offset, NULL, value, old, request);
}

offramp_code offramp_compare_swap(offramp_group* group, int32_t rank, uint32_t segment, uint64_t offset,
                                  uint64_t expected, uint64_t value, uint64_t* old, offramp_request** request) {
  return update(group, rank, segment, offset, &expected, value, old, request);
}

static bool take_message(offramp_request* request, offramp_v1_SessionResponse* response) {
  const offramp_v1_OneSidedResult result = ofr_result_of(request, response);
  request->one_sided.values[0] = result.sender;
  request->one_sided.values[1] = result.length;
  return true;
}

static void finish_message(offramp_request* request) {
  ofr_check_not_fenced(request, request->buffers.bindings[0].allocation);
  int32_t* sender = output(request, 0);
  uint64_t* bytes = output(request, 1);
  if (sender) *sender = request->one_sided.values[0];
  if (bytes) *bytes = request->one_sided.values[1];
  ofr_release_buffers(request, false);
}

// `read` is the op's own field for `local`.
static offramp_code start_message(offramp_group* group, offramp_v1_OneSided* op, const offramp_local* local,
                                  offramp_v1_LocalExtent* read, offramp_request** started) {
  segment* allocation;
  offramp_code code = ofr_read_local(group, local, read, &allocation);
  if (code || (code = ofr_start_op(group, op, take_message, started))) return code;
  if (allocation) allocation->users++;
  (*started)->buffers = (call_buffers){.bindings[0].allocation = allocation, .binding_count = 1};
  (*started)->finish = finish_message;
  return OFFRAMP_OK;
}

offramp_code offramp_passive_send(offramp_group* group, int32_t rank, const offramp_local* message, int64_t timeout_ms,
                                  offramp_request** request) {
  offramp_v1_OneSided* op = OP(passive_send, .has_local = true, .rank = rank);
  offramp_v1_PassiveSend* send = &op->op.passive_send;
  offramp_request* started = NULL;
  offramp_code code;
  if (!(code = ofr_enter(group)) && !(code = ofr_check_rank(group, rank)) &&
      !(code = ofr_read_wait(timeout_ms, &send->has_timeout_ms, &send->timeout_ms))) {
    code = start_message(group, op, message, &send->local, &started);
  }
  return ofr_exit(group, code, started, request);
}

offramp_code offramp_passive_receive(offramp_group* group, const offramp_local* room, int64_t timeout_ms,
                                     int32_t* sender, uint64_t* bytes, offramp_request** request) {
  offramp_v1_OneSided* op = OP(passive_receive, .has_local = true);
  offramp_v1_PassiveReceive* receive = &op->op.passive_receive;
  offramp_request* started = NULL;
  offramp_code code;
  if (!(code = ofr_enter(group)) &&
      !(code = ofr_read_wait(timeout_ms, &receive->has_timeout_ms, &receive->timeout_ms)) &&
      !(code = start_message(group, op, room, &receive->local, &started))) {
    started->one_sided.outputs[0] = sender;
    started->one_sided.outputs[1] = bytes;
  }
  return ofr_exit(group, code, started, request);
}

// Each rank's health is a one-byte varint.
static bool take_health(offramp_request* request, offramp_v1_SessionResponse* response) {
  uint8_t found[MAX_RANKS];
  take_bytes(request, ofr_result_of(request, response).health, found, request->group->size);
  offramp_rank_health* health = output(request, 0);
  for (int32_t rank = 0; health && rank < request->group->size; rank++) health[rank] = found[rank];
  return true;
}

offramp_code offramp_health(offramp_group* group, offramp_rank_health* health) {
  offramp_request* started = NULL;
  offramp_code code = ofr_enter(group);
  if (!code && !(code = ofr_start_op(group, OP(get_health, 0), take_health, &started)))
    started->one_sided.outputs[0] = health;
  return ofr_exit(group, code, started, NULL);
}
