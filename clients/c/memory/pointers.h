// The caller's own memory.
#pragma once

#include "../offramp.h"

typedef struct {
  const char* start;
  size_t bytes;
} extent;

static inline bool overlap(extent a, extent b) {
  const uintptr_t first = (uintptr_t)a.start, second = (uintptr_t)b.start;
  return a.bytes > 0 && b.bytes > 0 && first < second + b.bytes && second < first + a.bytes;
}

// Fails unless all of it is mapped, and its first and last pages allow the access. Its cost does not depend on the
// length, and it changes no byte.
offramp_code ofr_check_pointer(extent memory, bool writes);
// For bytes that a DPU has written, which Valgrind cannot see.
void ofr_mark_written(extent memory);
