#include "access.h"

#include <inttypes.h>

#include "../gen/tables.h"

#define COUNT_OF(table) (sizeof table / sizeof *table)

static collective_traits traits_of(offramp_collective collective) {
  return (size_t)collective < COUNT_OF(COLLECTIVES) ? COLLECTIVES[collective] : (collective_traits){0};
}

static bool includes(rank_set ranks, int32_t rank, int32_t root) {
  return ranks == RANKS_ALL || (ranks == RANKS_ROOT && rank == root) || (ranks == RANKS_ALL_BUT_FIRST && rank > 0);
}

bool ofr_is_collective(offramp_collective collective) { return traits_of(collective).layout != LAYOUT_UNKNOWN; }

bool ofr_names_rank(const offramp_call* call) {
  const collective_traits traits = traits_of(call->collective);
  return traits.input == RANKS_ROOT || traits.result == RANKS_ROOT || call->collective == OFFRAMP_SEND ||
         (call->collective == OFFRAMP_RECEIVE && call->root != OFFRAMP_ANY_RANK);
}

static offramp_code read_extent(const char* name, const void* memory, uint64_t count, size_t width, extent* read) {
  if (count > MAX_NUMBER / 8) return ofr_invalid("%s has %" PRIu64 " elements, which is too many", name, count);
  if (count > 0 && !memory) return ofr_invalid("%s is NULL, but its count is %" PRIu64, name, count);
  *read = (extent){memory, count * width};
  return OFFRAMP_OK;
}

static offramp_code check_counts(const uint64_t* counts, int32_t size) {
  for (int32_t rank = 0; counts && rank < size; rank++) {
    if (counts[rank] > MAX_NUMBER / MAX_RANKS) {
      return ofr_invalid("the count for rank %d is %" PRIu64 ", which is too many", rank, counts[rank]);
    }
  }
  return OFFRAMP_OK;
}

// Returns this rank's block of `all`. If the counts are wrong, returns the whole buffer and lets the agent report them.
static extent own_block(extent all, const offramp_call* call, const offramp_group* group, size_t width) {
  size_t bytes = all.bytes / group->size, offset = bytes * group->rank;
  if (call->counts) {
    bytes = call->counts[group->rank] * width;
    offset = 0;
    for (int32_t rank = 0; rank < group->rank; rank++) offset += call->counts[rank] * width;
  }
  return all.bytes > 0 && offset + bytes <= all.bytes ? (extent){all.start + offset, bytes} : all;
}

offramp_code ofr_read_buffers(const offramp_call* call, const offramp_group* group, call_buffers* read) {
  *read = (call_buffers){.width = 1};
  const collective_traits traits = traits_of(call->collective);
  if (traits.input == RANKS_NONE && traits.result == RANKS_NONE) return OFFRAMP_OK;
  const size_t width = (size_t)call->type < COUNT_OF(TYPE_BYTES) ? TYPE_BYTES[call->type] : 0;
  if (width == 0) return ofr_invalid("the type is unknown (%d)", call->type);
  read->width = width;
  extent buffer, into;
  offramp_code code;
  if ((code = read_extent("the buffer", call->buffer, call->count, width, &buffer)) ||
      (code = read_extent("into", call->into, call->into_count, width, &into)) ||
      (code = check_counts(call->counts, group->size)) || (code = check_counts(call->receive_counts, group->size))) {
    return code;
  }

  bool in_place = !into.start || (into.start == buffer.start && into.bytes == buffer.bytes);
  const bool reads = includes(traits.input, group->rank, call->root);
  // In place, the root of a broadcast or a scatter has its result already.
  const bool writes =
      includes(traits.result, group->rank, call->root) && !(in_place && reads && traits.input == RANKS_ROOT);
  // A buffer that the call ignores is left out, so that it is never staged.
  if (!reads && !in_place) buffer = into;
  in_place |= !reads || !writes;
  if (!in_place && overlap(buffer, into))
    return ofr_invalid("the buffer and into overlap; leave out into to work in place");

  read->bindings[read->binding_count++] = (binding){.memory = (char*)buffer.start, .bytes = buffer.bytes};
  if (!in_place) read->bindings[read->binding_count++] = (binding){.memory = (char*)into.start, .bytes = into.bytes};
  if (reads) read->reads = buffer;
  if (writes) read->writes = in_place ? buffer : into;
  if (in_place && reads && writes) {
    if (traits.layout == LAYOUT_GATHER) read->reads = own_block(buffer, call, group, width);
    if (traits.layout == LAYOUT_SCATTER) read->writes = own_block(buffer, call, group, width);
  }
  return OFFRAMP_OK;
}

offramp_code ofr_track_access(offramp_request* request) {
  offramp_client* client = request->client;
  const extent reads = request->buffers.reads, writes = request->buffers.writes;
  if (reads.bytes == 0 && writes.bytes == 0) return OFFRAMP_OK;
  for (const offramp_request* pending = client->tracked; pending; pending = pending->next_tracked) {
    const call_buffers* other = &pending->buffers;
    if (overlap(writes, other->writes) || overlap(writes, other->reads) || overlap(reads, other->writes)) {
      return ofr_invalid("the buffer overlaps one that a pending call uses; wait for that call first");
    }
  }
  if ((request->next_tracked = client->tracked)) request->next_tracked->tracked_link = &request->next_tracked;
  *(request->tracked_link = &client->tracked) = request;
  return OFFRAMP_OK;
}

void ofr_untrack_access(offramp_request* request) {
  if (!request->tracked_link) return;
  if ((*request->tracked_link = request->next_tracked)) request->next_tracked->tracked_link = request->tracked_link;
  request->tracked_link = NULL;
}
