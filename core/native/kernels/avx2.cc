// The kernels for x86 processors with AVX2 and F16C. Only the code between the pragmas may use those.
#include "kernels.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>

// Included ahead of the pragma, so that the standard library's inline functions stay baseline.
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,f16c"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,f16c")
#endif

constexpr size_t kVectorBytes = 32;
#include "loops.h"

namespace offramp {
namespace {

inline Words Extend(Halves halves) { return Words(_mm256_cvtepu16_epi32(__m128i(halves))); }

inline Halves Truncate(Words words) {
  return Halves(_mm_packus_epi32(_mm256_castsi256_si128(__m256i(words)), _mm256_extracti128_si256(__m256i(words), 1)));
}

inline Floats FromF16(Halves halves) { return _mm256_cvtph_ps(__m128i(halves)); }
inline Halves ToF16(Floats floats) { return Halves(_mm256_cvtps_ph(floats, _MM_FROUND_TO_NEAREST_INT)); }

}  // namespace
}  // namespace offramp

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

const offramp::Kernels* offramp::Avx2Kernels() {
  static constexpr Kernels kKernels = {"avx2", Widen, Reduce, Finish};
  // Older clangs cannot ask __builtin_cpu_supports about F16C.
  unsigned eax, ebx, ecx, edx;
  const bool has_f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
  __builtin_cpu_init();
  return has_f16c && __builtin_cpu_supports("avx2") ? &kKernels : nullptr;
}

#else

const offramp::Kernels* offramp::Avx2Kernels() { return nullptr; }

#endif
