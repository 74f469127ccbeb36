// Sums of f32 and f64 for x86 processors with AVX-512, whose memcpy outruns any loop of narrower vectors. The rest is
// left to AVX2, as each further loop costs time to compile. Only the code between the pragmas may use AVX-512.
#include "kernels.h"

#ifdef __x86_64__
#include <limits>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx512f")
#endif

namespace offramp {
namespace {

constexpr size_t kVectorBytes = 64;

// Every NaN gets the same bits, as from Canonical in ops.h.
template <class T>
void Sum(uint8_t* accumulator, const uint8_t* source, size_t bytes) {
  typedef T Lanes __attribute__((vector_size(kVectorBytes), aligned(1), may_alias));
  constexpr T kNan = std::numeric_limits<T>::quiet_NaN();
#pragma GCC unroll 4
  for (size_t at = 0; at < bytes; at += kVectorBytes) {
    Lanes& to = *reinterpret_cast<Lanes*>(accumulator + at);
    const Lanes sum = to + *reinterpret_cast<const Lanes*>(source + at);
    to = sum != sum ? kNan : sum;
  }
}

}  // namespace
}  // namespace offramp

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

namespace offramp {
namespace {

const Kernels* avx2;

void Fold(uint8_t* accumulator, const uint8_t* source, size_t count, Type type, Op op, bool partial) {
  if (partial && IsHalf(type)) type = Type::kF32;
  const size_t width = RawBytes(type), bytes = count * width;
  if ((op != Op::kSum && op != Op::kAverage) || type < Type::kF32 || bytes < 2 * kVectorBytes) {
    return avx2->fold(accumulator, source, count, type, op, partial);
  }
  // The body is whole cache lines of the accumulator.
  const size_t head = -reinterpret_cast<uintptr_t>(accumulator) % kVectorBytes / width * width;
  const size_t body = (bytes - head) / kVectorBytes * kVectorBytes, tail = head + body;
  avx2->fold(accumulator, source, head / width, type, op, partial);
  (type == Type::kF32 ? Sum<float> : Sum<double>)(accumulator + head, source + head, body);
  avx2->fold(accumulator + tail, source + tail, (bytes - tail) / width, type, op, partial);
}

}  // namespace

const Kernels* Avx512Kernels() {
  avx2 = Avx2Kernels();
  if (!avx2 || !__builtin_cpu_supports("avx512f")) return nullptr;
  static const Kernels kKernels = {"avx512", avx2->widen, Fold, avx2->finish};
  return &kKernels;
}

}  // namespace offramp

#else

const offramp::Kernels* offramp::Avx512Kernels() { return nullptr; }

#endif
