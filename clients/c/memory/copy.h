// Copies between a program's memory and staging, for the library and for the MPI shim.
#pragma once

#include <stdint.h>
#include <string.h>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

// A copy of this size exceeds a core's cache, so it uses non-temporal stores. libc's own threshold follows the shared
// cache, and is much higher.
#define UNCACHED_BYTES (4 << 20)
#define LINE_BYTES 64
// The processor's own prefetching stops at the end of each page.
#define PREFETCH_BYTES 4096

static inline void ofr_copy(char* to, const char* from, size_t bytes) {
  size_t done = 0;
#ifdef __x86_64__
  if (bytes >= UNCACHED_BYTES) {
    memcpy(to, from, done = -(uintptr_t)to % LINE_BYTES);
    for (; done + PREFETCH_BYTES < bytes; done += LINE_BYTES) {
      _mm_prefetch(from + done + PREFETCH_BYTES, _MM_HINT_T1);
      // Load the whole line first. A load that follows a store to the same offset in another page can take 20 times as
      // long.
      const __m128i* const in = (const __m128i*)(from + done);
      const __m128i line[] = {_mm_loadu_si128(in), _mm_loadu_si128(in + 1), _mm_loadu_si128(in + 2),
                              _mm_loadu_si128(in + 3)};
#pragma GCC unroll 4
      for (int part = 0; part < 4; part++) _mm_stream_si128((__m128i*)(to + done) + part, line[part]);
    }
    _mm_sfence();
  }
#endif
  memcpy(to + done, from + done, bytes - done);
}
