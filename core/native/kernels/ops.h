// What each op does to two vectors. Every op is commutative bit for bit.
#pragma once

#include "vector.h"

namespace offramp {
namespace {

// Processors disagree on the sign of a new NaN, and on which operand's payload survives.
template <class V>
V Canonical(V x) {
  if constexpr (kIsFloat<V>) return x != x ? std::numeric_limits<Lane<V>>::quiet_NaN() : x;
  return x;
}

// The two selections differ only for zeros and NaNs. ORing their bits then gives -0 or a NaN, as min requires.
template <class V>
V LesserFloat(V a, V b) {
  return V(Mask<V>(a < b ? a : b) | Mask<V>(b < a ? b : a));
}

template <class V>
V Min(V a, V b) {
  if constexpr (kIsFloat<V>) return Canonical(LesserFloat(a, b));
  return a < b ? a : b;
}

template <class V>
V Max(V a, V b) {
  if constexpr (kIsFloat<V>) return Canonical(-LesserFloat(-a, -b));
  return a > b ? a : b;
}

// As in MPI, -0 equals +0. A NaN beats every other value.
template <class V>
Mask<V> IsBest(V x, V best) {
  if constexpr (kIsFloat<V>) return (x == best) | (x != x);
  return x == best;
}

// For minloc and maxloc. Even lanes hold values, and odd lanes hold their indices. A losing pair is replaced by the
// winning pair, so the lane-wise minimum gives the lowest winning index.
template <class V>
V PickIndex(V a, V b, V best) {
  const auto a_wins = DuplicateEvenLanes(IsBest(a, best));
  const auto b_wins = DuplicateEvenLanes(IsBest(b, best));
  const V indices = Min<V>(a_wins ? a : b, b_wins ? b : a);
  // Only zeros can be equal and differ in their bits.
  if constexpr (kIsFloat<V>) return EvenLanes<Mask<V>>() ? best : indices;
  return indices;
}

// Integer sums and products must be given unsigned lanes, which wrap.
template <Op kOp, class V>
V Combine(V a, V b) {
  if constexpr (kOp == Op::kSum) return Canonical(a + b);
  if constexpr (kOp == Op::kProduct) return Canonical(a * b);
  if constexpr (kOp == Op::kMin) return Min(a, b);
  if constexpr (kOp == Op::kMax) return Max(a, b);
  if constexpr (kOp == Op::kBand) return a & b;
  if constexpr (kOp == Op::kBor) return a | b;
  if constexpr (kOp == Op::kBxor) return a ^ b;
  if constexpr (kOp == Op::kLand) return V(~((a == 0) | (b == 0))) & 1;
  if constexpr (kOp == Op::kLor) return V((a | b) != 0) & 1;
  if constexpr (kOp == Op::kLxor) return V((a == 0) ^ (b == 0)) & 1;
  if constexpr (kOp == Op::kMinloc) return PickIndex(a, b, Min(a, b));
  if constexpr (kOp == Op::kMaxloc) return PickIndex(a, b, Max(a, b));
}

}  // namespace
}  // namespace offramp
