#include "staged-copy.h"

#include "../memory/staging.h"

#define PART_BYTES (4 << 20)

static void copy_unlocked(offramp_client* client, const char* to, const char* from, size_t bytes) {
  unlock(client);
  memcpy((char*)to, from, bytes);
  lock(client);
}

offramp_code ofr_staged_copy(offramp_client* client, extent memory, bool written, move_function move, void* context) {
  offramp_code code = ofr_check_pointer(memory, written);
  if (code || memory.bytes == 0) return code;
  segment* staging = ofr_take_staging(client, memory.bytes < PART_BYTES ? memory.bytes : PART_BYTES, true);
  if (!staging) return ofr_last_code();
  for (size_t at = 0; at < memory.bytes && !code; at += PART_BYTES) {
    const size_t bytes = memory.bytes - at < PART_BYTES ? memory.bytes - at : PART_BYTES;
    if (!written) copy_unlocked(client, staging->address, memory.start + at, bytes);
    code = move(context, (offramp_v1_Extent){staging->id, 0, bytes}, at);
    if (written && !code) copy_unlocked(client, memory.start + at, staging->address, bytes);
  }
  // A staging segment is discarded after a failure, so it needs no fence.
  ofr_return_staging(client, staging, code != OFFRAMP_OK);
  return code;
}
