#include "binding.h"

#include "../memory/allocations.h"
#include "../memory/staging.h"

static offramp_code by_range(carrier* carrier, uint32_t segment, size_t offset) {
  carrier->operand.which_place = offramp_v1_Operand_range_tag;
  carrier->operand.place.range = (offramp_v1_Range){segment, offset, carrier->bytes};
  return OFFRAMP_OK;
}

// `home` is where the address lies, or NULL. Only memory whose life is known stays pinned after the call.
static offramp_code by_pointer(channel* channel, carrier* carrier, segment* home, const char* address, bool written) {
  if (home && !home->pin.channel) ofr_pin(channel, (extent){home->address, home->bytes}, true, &home->pin);
  const bool pinned = home && home->pin.channel == channel;
  const offramp_code code =
      pinned ? OFFRAMP_OK : ofr_pin(channel, (extent){address, carrier->bytes}, written, &carrier->pin);
  carrier->operand.which_place = offramp_v1_Operand_pointer_tag;
  carrier->operand.place.pointer =
      (offramp_v1_Pointer){pinned ? home->pin.key : carrier->pin.key, (uintptr_t)address, carrier->bytes};
  return code;
}

offramp_code ofr_carry(offramp_client* client, channel* channel, carrier* carrier, bool written) {
  carrier->operand = (offramp_v1_Operand){.which_place = offramp_v1_Operand_zeros_tag, .place.zeros = carrier->bytes};
  if (carrier->bytes == 0) return OFFRAMP_OK;
  segment* home = carrier->allocation = ofr_find_allocation(client, carrier->memory, carrier->bytes);
  if (home) home->users++;
  if (!channel && home && home->id) return by_range(carrier, home->id, carrier->memory - home->address);
  if (carrier->bytes <= SMALL_BUFFER_BYTES) return OFFRAMP_OK;
  // Some memory cannot be pinned, such as a mapped file's.
  ofr_mute_errors(true);
  const bool reachable = channel && !by_pointer(channel, carrier, home, carrier->memory, written);
  ofr_mute_errors(false);
  if (reachable) return OFFRAMP_OK;
  segment* copy = carrier->staging = ofr_take_staging(client, carrier->bytes, !channel);
  if (!copy) return ofr_last_code();
  return channel ? by_pointer(channel, carrier, copy, copy->address, true) : by_range(carrier, copy->id, 0);
}

segment* ofr_shared_segment(const carrier* carrier) {
  if (carrier->operand.which_place != offramp_v1_Operand_range_tag) return NULL;
  return carrier->staging ? carrier->staging : carrier->allocation;
}

void ofr_release(offramp_client* client, carrier* carrier, bool failed) {
  ofr_unpin(&carrier->pin);
  if (carrier->allocation) ofr_end_use(client, carrier->allocation);
  if (carrier->staging) ofr_return_staging(client, carrier->staging, failed);
}
