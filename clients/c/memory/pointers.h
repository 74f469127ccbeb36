// Checks on the caller's pointers. They miss a protected page inside a buffer, and pages that are unmapped during the
// call. On the dma link the DPU finds those, and the group ends. On rdma, unmapped pages stay pinned, and the call does
// not notice. If the buffer is copied, a protected page raises SIGSEGV.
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

// Fails unless the whole range is mapped, and its first and last pages allow the access. The cost does not depend on
// the length, and no byte changes.
offramp_code ofr_check_pointer(extent memory, bool writes);
// Tells Valgrind that a DPU has written these bytes.
void ofr_mark_written(extent memory);
