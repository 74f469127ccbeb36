#include "access.h"

#include <inttypes.h>

static const uint8_t WIDTHS[] = {
    [OFFRAMP_I8] = 1,  [OFFRAMP_I16] = 2, [OFFRAMP_I32] = 4, [OFFRAMP_I64] = 8,  [OFFRAMP_U8] = 1,  [OFFRAMP_U16] = 2,
    [OFFRAMP_U32] = 4, [OFFRAMP_U64] = 8, [OFFRAMP_F16] = 2, [OFFRAMP_BF16] = 2, [OFFRAMP_F32] = 4, [OFFRAMP_F64] = 8};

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

// All of it if the counts are wrong, which the agent will say.
static extent own_block(extent all, const offramp_call* call, const offramp_group* group, size_t width) {
  size_t bytes = all.bytes / group->size, offset = bytes * group->rank;
  if (call->counts) {
    bytes = call->counts[group->rank] * width;
    offset = 0;
    for (int32_t rank = 0; rank < group->rank; rank++) offset += call->counts[rank] * width;
  }
  return all.bytes > 0 && offset + bytes <= all.bytes ? (extent){all.start + offset, bytes} : all;
}

offramp_code ofr_read_cargo(const offramp_call* call, const offramp_group* group, cargo* read) {
  *read = (cargo){.width = 1};
  const offramp_collective kind = call->collective;
  if (kind == OFFRAMP_BARRIER) return OFFRAMP_OK;
  if (call->type < OFFRAMP_I8 || call->type > OFFRAMP_F64) return ofr_invalid("the type is unknown (%d)", call->type);
  const size_t width = read->width = WIDTHS[call->type];
  extent buffer, into;
  offramp_code code;
  if ((code = read_extent("the buffer", call->buffer, call->count, width, &buffer)) ||
      (code = read_extent("into", call->into, call->into_count, width, &into)) ||
      (code = check_counts(call->counts, group->size)) || (code = check_counts(call->receive_counts, group->size))) {
    return code;
  }

  const bool is_root = group->rank == call->root;
  const bool spreads = kind == OFFRAMP_BROADCAST || kind == OFFRAMP_SCATTER;
  const bool collects = kind == OFFRAMP_REDUCE || kind == OFFRAMP_GATHER;
  bool in_place = !into.start || (into.start == buffer.start && into.bytes == buffer.bytes);
  const bool reads = kind != OFFRAMP_RECEIVE && (!spreads || is_root);
  const bool writes = !(kind == OFFRAMP_SEND || (collects && !is_root) || (spreads && is_root && in_place) ||
                        (kind == OFFRAMP_EXSCAN && group->rank == 0));
  // A buffer that the call ignores is left out, so that it is never staged.
  if (!reads && !in_place) buffer = into;
  in_place |= !reads || !writes;
  if (!in_place && overlap(buffer, into))
    return ofr_invalid("the buffer and into overlap; leave out into to work in place");

  read->carriers[read->carrier_count++] = (carrier){.memory = (char*)buffer.start, .bytes = buffer.bytes};
  if (!in_place) read->carriers[read->carrier_count++] = (carrier){.memory = (char*)into.start, .bytes = into.bytes};
  if (reads) read->reads = buffer;
  if (writes) read->writes = in_place ? buffer : into;
  if (in_place && writes && (kind == OFFRAMP_ALLGATHER || kind == OFFRAMP_GATHER)) {
    read->reads = own_block(buffer, call, group, width);
  }
  if (in_place && kind == OFFRAMP_REDUCE_SCATTER) read->writes = own_block(buffer, call, group, width);
  return OFFRAMP_OK;
}

offramp_code ofr_claim(offramp_request* request) {
  offramp_client* client = request->client;
  const extent reads = request->cargo.reads, writes = request->cargo.writes;
  if (reads.bytes == 0 && writes.bytes == 0) return OFFRAMP_OK;
  for (const offramp_request* claim = client->claims; claim; claim = claim->next_claim) {
    const cargo* other = &claim->cargo;
    if (overlap(writes, other->writes) || overlap(writes, other->reads) || overlap(reads, other->writes)) {
      return ofr_invalid("the buffer overlaps one that a pending call uses; wait for that call first");
    }
  }
  if ((request->next_claim = client->claims)) request->next_claim->claim_link = &request->next_claim;
  *(request->claim_link = &client->claims) = request;
  return OFFRAMP_OK;
}

void ofr_end_claim(offramp_request* request) {
  if (!request->claim_link) return;
  if ((*request->claim_link = request->next_claim)) request->next_claim->claim_link = request->claim_link;
  request->claim_link = NULL;
}
