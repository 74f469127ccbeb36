#include "state.h"

#include <inttypes.h>
#include <pb_decode.h>
#include <pb_encode.h>

#include "../arguments.h"
#include "../groups/members.h"
#include "../memory/allocations.h"
#include "../session/request.h"
#include "../session/wait.h"

// A piece takes less than 64 bytes, and no other request is longer than a full list.
#define MAX_OP_BYTES (64 * OFFRAMP_MAX_PIECES)
#define FENCED_MESSAGE "the memory was fenced off from a DPU that could not be stopped"

// Other ranks can write at any time, so a DPU that cannot be stopped may access any segment or posted buffer.
static bool fence_all(struct one_sided* state, offramp_code why) {
  bool fenced = true;
  for (size_t at = 0; at < OFFRAMP_MAX_SEGMENTS; at++) {
    if (state->segments[at].allocation) fenced &= ofr_fence(state->segments[at].allocation, why);
  }
  for (post_queue* queue = state->queues; queue < state->queues + OFFRAMP_QUEUES; queue++) {
    for (uint64_t entry = queue->freed; entry < queue->posted; entry++) {
      segment* allocation = queue->allocations[entry % OFFRAMP_QUEUE_ENTRIES];
      if (allocation) fenced &= ofr_fence(allocation, why);
    }
  }
  return fenced;
}

static void fence(offramp_request* request) {
  segment* own = request->buffers.bindings[0].allocation;
  const bool fenced = fence_all(request->group->one_sided, request->failure.code);
  if ((!own || ofr_fence(own, request->failure.code)) && fenced) return;
  ofr_set_failure(&request->failure, OFFRAMP_UNAVAILABLE,
                  "an agent was lost; do not reuse the segments' memory, as there is not enough memory to fence it");
}

void ofr_free_entries(offramp_client* client, post_queue* queue, uint64_t end) {
  for (; queue->freed < end; queue->freed++) {
    segment* allocation = queue->allocations[queue->freed % OFFRAMP_QUEUE_ENTRIES];
    if (allocation) ofr_end_use(client, allocation);
  }
}

static void end(offramp_group* group, offramp_code unfenced) {
  struct one_sided* state = group->one_sided;
  if (unfenced) fence_all(state, unfenced);
  for (own_segment* own = state->segments; own < state->segments + OFFRAMP_MAX_SEGMENTS; own++) {
    if (own->allocation) ofr_end_use(group->client, own->allocation);
    *own = (own_segment){0};
  }
  for (post_queue* queue = state->queues; queue < state->queues + OFFRAMP_QUEUES; queue++) {
    ofr_free_entries(group->client, queue, queue->posted);
    ofr_clear_failure(&queue->refusal);
  }
}

offramp_code ofr_check_member(const offramp_group* group) {
  if (group->client->ended.code) return ofr_report(&group->client->ended);
  return group->left ? ofr_fail(OFFRAMP_FAILED_PRECONDITION, "this rank has left the group") : OFFRAMP_OK;
}

offramp_code ofr_enter(offramp_group* group) {
  lock(group->client);
  // Another thread may leave while this one sleeps.
  group->references++;
  const offramp_code code = ofr_check_member(group);
  if (code || group->one_sided) return code;
  group->end_one_sided = end;
  return (group->one_sided = calloc(1, sizeof *group->one_sided)) ? OFFRAMP_OK : ofr_no_memory();
}

offramp_code ofr_exit(offramp_group* group, offramp_code code, offramp_request* started, offramp_request** request) {
  offramp_client* client = group->client;
  if (request)
    *request = started;
  else if (started)
    code = ofr_finish_op(started, NULL);
  ofr_drop_group(group);
  ofr_flush_and_unlock(client);
  return code;
}

void ofr_ask_op(offramp_request* request, offramp_v1_OneSided* op) {
  uint8_t bytes[MAX_OP_BYTES];
  pb_ostream_t stream = pb_ostream_from_buffer(bytes, sizeof bytes);
  op->group = request->group->id;
  // If encoding fails, send an empty message, which the agent refuses.
  const size_t size = pb_encode(&stream, offramp_v1_OneSided_fields, op) ? stream.bytes_written : 0;
  ofr_ask(request, NULL, MESSAGE(one_sided, bytes, size));
}

offramp_code ofr_start_op(offramp_group* group, offramp_v1_OneSided* op, answer_hook answered, offramp_request** made) {
  const offramp_code code = ofr_check_member(group);
  if (code) return code;
  offramp_request* request = *made = ofr_new_request(group->client, group);
  if (!request) return ofr_last_code();
  request->answered = answered;
  request->fence = fence;
  ofr_ask_op(request, op);
  return OFFRAMP_OK;
}

offramp_code ofr_finish_op(offramp_request* request, uint64_t values[2]) {
  ofr_sleep_for(request);
  if (request->finish) request->finish(request);
  if (values) memcpy(values, request->one_sided.values, sizeof request->one_sided.values);
  const offramp_code code = ofr_report(&request->failure);
  ofr_free_request(request);
  return code;
}

offramp_code ofr_run_op(offramp_group* group, offramp_v1_OneSided* op, answer_hook answered, uint64_t values[2]) {
  offramp_request* request;
  const offramp_code code = ofr_start_op(group, op, answered, &request);
  return code ? code : ofr_finish_op(request, values);
}

offramp_v1_OneSidedResult ofr_result_of(offramp_request* request, const offramp_v1_SessionResponse* response) {
  offramp_v1_OneSidedResult result = {0};
  if (request->failure.code) return result;
  pb_istream_t stream = pb_istream_from_buffer(response->body.one_sided.data, response->body.one_sided.size);
  if (!pb_decode_noinit(&stream, offramp_v1_OneSidedResult_fields, &result)) {
    ofr_set_failure(&request->failure, OFFRAMP_INTERNAL, "the agent's answer cannot be decoded");
  }
  return result;
}

// RESOURCE_EXHAUSTED with no rank comes from the user's limit on calls. With a rank, it means that memory could not be
// pinned.
bool ofr_is_repeatable(const failure* failure) {
  return failure->code == OFFRAMP_TIMED_OUT || failure->code == OFFRAMP_CANCELLED ||
         (failure->code == OFFRAMP_RESOURCE_EXHAUSTED && failure->rank_count == 0);
}

offramp_code ofr_read_wait(int64_t timeout_ms, bool* has_timeout, uint64_t* read) {
  *has_timeout = timeout_ms != OFFRAMP_GROUP_TIMEOUT;
  return *has_timeout ? ofr_read_timeout(timeout_ms, read) : OFFRAMP_OK;
}

offramp_code ofr_check_rank(const offramp_group* group, int32_t rank) {
  if (rank >= 0 && rank < group->size) return OFFRAMP_OK;
  return ofr_invalid("there is no rank %d in a group of %d", rank, group->size);
}

offramp_code ofr_check_offset(uint64_t offset, uint64_t bytes) {
  if (offset <= MAX_NUMBER && bytes <= MAX_NUMBER - offset) return OFFRAMP_OK;
  return ofr_invalid("%" PRIu64 " bytes at offset %" PRIu64 " are out of any segment's range", bytes, offset);
}

own_segment* ofr_peek_segment(offramp_group* group, uint32_t id) {
  own_segment* const all = group->one_sided->segments;
  for (own_segment* own = all; own < all + OFFRAMP_MAX_SEGMENTS; own++) {
    if (own->id == id && own->stage >= CREATING) return own;
  }
  return NULL;
}

offramp_code ofr_find_segment(offramp_group* group, uint32_t id, own_segment** found) {
  if ((*found = ofr_peek_segment(group, id))) return OFFRAMP_OK;
  return ofr_fail(OFFRAMP_NOT_FOUND, "rank %d has no segment %u: it has been deleted, or not yet made", group->rank,
                  id);
}

offramp_code ofr_check_bytes(offramp_group* group, uint32_t id, uint64_t offset, uint64_t bytes) {
  own_segment* own;
  const offramp_code code = ofr_find_segment(group, id, &own);
  if (code) return code;
  if (own->allocation && own->allocation->fenced) return ofr_fail(own->allocation->fenced, FENCED_MESSAGE);
  if (offset <= own->info.bytes && bytes <= own->info.bytes - offset) return OFFRAMP_OK;
  return ofr_invalid("%" PRIu64 " bytes at offset %" PRIu64 " are out of range: segment %u has %" PRIu64, bytes, offset,
                     id, own->info.bytes);
}

offramp_code ofr_find_shared(offramp_client* client, const void* memory, uint64_t bytes, offramp_v1_Extent* where,
                             segment** allocation) {
  segment* found = ofr_find_allocation(client, memory, bytes);
  // Reject memory from offramp_allocate even if it happens to be shared. Otherwise a program would stop working once
  // its rank became direct.
  if (!found || !found->one_sided) {
    return ofr_invalid(
        "one-sided calls cannot reach the %" PRIu64
        " bytes at %p: they lie in no one segment or shared allocation. Use offramp_allocate_shared (in Python, "
        "allocate with shared=True), or copy them into a segment with put",
        bytes, memory);
  }
  *where = (offramp_v1_Extent){found->id, (const char*)memory - found->address, bytes};
  *allocation = found;
  return OFFRAMP_OK;
}

offramp_code ofr_read_local(offramp_group* group, const offramp_local* local, offramp_v1_LocalExtent* read,
                            segment** allocation) {
  *allocation = NULL;
  if (!local) return ofr_invalid("the local bytes are NULL");
  if (local->memory) {
    read->which_place = offramp_v1_LocalExtent_memory_tag;
    return ofr_find_shared(group->client, local->memory, local->bytes, &read->place.memory, allocation);
  }
  read->which_place = offramp_v1_LocalExtent_segment_tag;
  read->place.segment = (offramp_v1_Extent){local->segment, local->offset, local->bytes};
  return ofr_check_bytes(group, local->segment, local->offset, local->bytes);
}

void ofr_check_not_fenced(offramp_request* request, const segment* allocation) {
  if (request->failure.code || !allocation || !allocation->fenced) return;
  ofr_set_failure(&request->failure, allocation->fenced, FENCED_MESSAGE);
}
