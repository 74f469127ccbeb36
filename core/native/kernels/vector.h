// Vectors as wide as the instruction set's registers, by the extension that GCC and clang share.
//
// This file, ops.h and loops.h are compiled once for each instruction set, by a file that first defines kVectorBytes.
// All their names have internal linkage, so the linker cannot hand an AVX2 copy to the baseline build.
#pragma once

#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "kernels.h"

namespace offramp {
namespace {

template <class T, size_t kBytes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kBytes)));
};

template <class T>
using Vector = typename VectorOf<T, kVectorBytes>::Type;

template <class V>
using Lane = std::decay_t<decltype(std::declval<V>()[0])>;

// The result of a comparison: signed integers as wide as the lanes, with all bits set for true.
template <class V>
using Mask = decltype(V{} == V{});

template <class V>
constexpr bool kIsFloat = std::is_floating_point_v<Lane<V>>;

using Floats = Vector<float>;
using Words = Vector<uint32_t>;
// The bits of as many f16 or bf16 as Floats has lanes.
using Halves = VectorOf<uint16_t, kVectorBytes / 2>::Type;

// Each instruction set defines these four conversions, because compilers vectorize them poorly or not at all.
inline Words Extend(Halves halves);
inline Halves Truncate(Words words);  // No lane is above 0xffff.
inline Floats FromF16(Halves halves);
inline Halves ToF16(Floats floats);  // To nearest even. Every NaN is canonical.

template <class V>
V Load(const uint8_t* from) {
  V value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class V>
void Store(uint8_t* to, V value) {
  std::memcpy(to, &value, sizeof value);
}

// A mask that is true in the even lanes.
template <class M, size_t... kLane>
M EvenLanes(std::index_sequence<kLane...>) {
  return M{(kLane % 2 == 0 ? -1 : 0)...};
}

template <class M>
M EvenLanes() {
  return EvenLanes<M>(std::make_index_sequence<sizeof(M) / sizeof(Lane<M>)>());
}

// Copies each even lane over the odd one after it.
template <class V, size_t... kLane>
V DuplicateEvenLanes(V lanes, std::index_sequence<kLane...>) {
#ifdef __clang__
  return __builtin_shufflevector(lanes, lanes, (kLane & ~1)...);
#else
  return __builtin_shuffle(lanes, V{(kLane & ~1)...});
#endif
}

template <class V>
V DuplicateEvenLanes(V lanes) {
  return DuplicateEvenLanes(lanes, std::make_index_sequence<sizeof(V) / sizeof(Lane<V>)>());
}

}  // namespace
}  // namespace offramp
