#include "binding.h"

#include "../memory/allocations.h"
#include "../memory/staging.h"

static offramp_code by_range(binding* binding, uint32_t segment, size_t offset) {
  binding->operand.which_place = offramp_v1_Operand_range_tag;
  binding->operand.place.range = (offramp_v1_Range){segment, offset, binding->bytes};
  return OFFRAMP_OK;
}

// `region` is the allocation or staging segment that holds the address, or NULL. A region stays pinned after the call.
// Other memory is pinned for this call only, because the program may unmap it afterwards.
static offramp_code by_pointer(channel* channel, binding* binding, segment* region, const char* address, bool written) {
  if (region && !region->pin.channel) ofr_pin(channel, (extent){region->address, region->bytes}, true, &region->pin);
  const bool pinned = region && region->pin.channel == channel;
  const offramp_code code =
      pinned ? OFFRAMP_OK : ofr_pin(channel, (extent){address, binding->bytes}, written, &binding->pin);
  binding->operand.which_place = offramp_v1_Operand_pointer_tag;
  binding->operand.place.pointer =
      (offramp_v1_Pointer){pinned ? region->pin.key : binding->pin.key, (uintptr_t)address, binding->bytes};
  return code;
}

offramp_code ofr_bind(offramp_client* client, channel* channel, binding* binding, bool written) {
  binding->operand = (offramp_v1_Operand){.which_place = offramp_v1_Operand_zeros_tag, .place.zeros = binding->bytes};
  if (binding->bytes == 0) return OFFRAMP_OK;
  segment* region = binding->allocation = ofr_find_allocation(client, binding->memory, binding->bytes);
  if (region) region->users++;
  if (!channel && region && region->id) return by_range(binding, region->id, binding->memory - region->address);
  if (binding->bytes <= SMALL_BUFFER_BYTES) return OFFRAMP_OK;
  // Some memory cannot be pinned, such as a mapped file's.
  ofr_mute_errors(true);
  const bool reachable = channel && !by_pointer(channel, binding, region, binding->memory, written);
  ofr_mute_errors(false);
  if (reachable) return OFFRAMP_OK;
  segment* copy = binding->staging = ofr_take_staging(client, binding->bytes, !channel);
  if (!copy) return ofr_last_code();
  return channel ? by_pointer(channel, binding, copy, copy->address, true) : by_range(binding, copy->id, 0);
}

segment* ofr_shared_segment(const binding* binding) {
  if (binding->operand.which_place != offramp_v1_Operand_range_tag) return NULL;
  return binding->staging ? binding->staging : binding->allocation;
}

void ofr_unbind(offramp_client* client, binding* binding, bool failed) {
  ofr_unpin(&binding->pin);
  if (binding->allocation) ofr_end_use(client, binding->allocation);
  if (binding->staging) ofr_return_staging(client, binding->staging, failed);
}
