#include "arguments.h"

#include <inttypes.h>

#include "errors.h"

// Copies a caller's struct, whose header may be older or newer than this library.
offramp_code ofr_read_struct(void* ours, size_t our_bytes, const void* theirs, size_t their_bytes) {
  memset(ours, 0, our_bytes);
  if (!theirs) return OFFRAMP_OK;
  memcpy(ours, theirs, their_bytes < our_bytes ? their_bytes : our_bytes);
  for (size_t at = our_bytes; at < their_bytes; at++) {
    if (((const char*)theirs)[at])
      return ofr_invalid("an option is set that is newer than this libofframp; upgrade it");
  }
  return OFFRAMP_OK;
}

offramp_code ofr_read_timeout(int64_t timeout_ms, uint64_t* read) {
  if (timeout_ms < OFFRAMP_FOREVER || timeout_ms > INT32_MAX) {
    return ofr_invalid("the timeout is %" PRId64 " ms, and must be from 0 to %d", timeout_ms, INT32_MAX);
  }
  *read = timeout_ms == OFFRAMP_FOREVER ? INT32_MAX : timeout_ms;
  return OFFRAMP_OK;
}

span ofr_text(const char* text) { return (span){text, text ? strlen(text) : 0}; }

// Truncates to MAX_TEXT_BYTES, without splitting a UTF-8 character.
span ofr_short_text(const char* text) {
  size_t size = text ? strnlen(text, MAX_TEXT_BYTES) : 0;
  while (size > 0 && (text[size] & 0xc0) == 0x80) size--;
  return (span){text, size};
}
