// The kernels' loops, and the choice among them by type and op.
//
// A head or tail is padded to a whole vector on the stack and takes the same step as the body, so they cannot disagree.
#pragma once

#include "averages.h"
#include "ops.h"

namespace offramp {
namespace {

template <class Format>
struct Sizes {
  static constexpr size_t kWide = sizeof(Lane<typename Format::Wide>);
  static constexpr size_t kRaw = sizeof(Lane<typename Format::Raw>);
  static constexpr size_t kLanes = kVectorBytes / kWide;
};

template <class V>
V LoadPart(const uint8_t* from, size_t count) {
  V lanes{};
  std::memcpy(&lanes, from, count * sizeof(Lane<V>));
  return lanes;
}

template <class V>
void StorePart(uint8_t* to, size_t count, V lanes) {
  std::memcpy(to, &lanes, count * sizeof(Lane<V>));
}

// Runs backwards, so that it overwrites only what it has read.
template <class Format>
void WidenLoop(uint8_t* slot, size_t count) {
  using S = Sizes<Format>;
  using Raw = typename Format::Raw;
  const size_t tail = count % S::kLanes;
  size_t i = count - tail;
  if (tail) StorePart(slot + i * S::kWide, tail, Format::Widen(LoadPart<Raw>(slot + i * S::kRaw, tail)));
#pragma GCC unroll 4
  while (i > 0) {
    i -= S::kLanes;
    Store(slot + i * S::kWide, Format::Widen(Load<Raw>(slot + i * S::kRaw)));
  }
}

template <class Format, Op kOp>
[[gnu::noinline]] void ReducePart(uint8_t* accumulator, const uint8_t* source, size_t count) {
  const auto other = Format::Widen(LoadPart<typename Format::Raw>(source, count));
  StorePart(accumulator, count, Combine<kOp>(LoadPart<typename Format::Wide>(accumulator, count), other));
}

template <class Format, Op kOp>
void ReduceLoop(uint8_t* accumulator, const uint8_t* source, size_t count) {
  using S = Sizes<Format>;
  using Raw = typename Format::Raw;
  using Wide = typename Format::Wide;
  // Node aligns arrays to 16 bytes only, and vectors that straddle cache lines cost a third of the speed.
  size_t head = -reinterpret_cast<uintptr_t>(accumulator) % kVectorBytes / S::kWide;
  if (IsPairOp(kOp)) head -= head % 2;
  if (head > 0 && count > S::kLanes) {
    ReducePart<Format, kOp>(accumulator, source, head);
    accumulator += head * S::kWide;
    source += head * S::kRaw;
    count -= head;
  }
#pragma GCC unroll 4
  for (size_t left = count / S::kLanes; left > 0; left--) {
    Store(accumulator, Combine<kOp>(Load<Wide>(accumulator), Format::Widen(Load<Raw>(source))));
    accumulator += sizeof(Wide);
    source += sizeof(Raw);
  }
  if (const size_t tail = count % S::kLanes) ReducePart<Format, kOp>(accumulator, source, tail);
}

template <class V>
V DivideFloats(V sums, uint32_t divisor) {
  return divisor == 1 ? sums : Canonical(sums / static_cast<Lane<V>>(divisor));
}

template <class Format>
void FinishFloats(uint8_t* slot, size_t count, uint32_t divisor) {
  using S = Sizes<Format>;
  using Wide = typename Format::Wide;
  if (divisor == 1 && S::kRaw == S::kWide) return;
  const size_t tail = count % S::kLanes;
  size_t i = 0;
  for (; i < count - tail; i += S::kLanes) {
    Store(slot + i * S::kRaw, Format::Narrow(DivideFloats(Load<Wide>(slot + i * S::kWide), divisor)));
  }
  if (tail) {
    const Wide sums = LoadPart<Wide>(slot + i * S::kWide, tail);
    StorePart(slot + i * S::kRaw, tail, Format::Narrow(DivideFloats(sums, divisor)));
  }
}

// `Wrapping` is the format for ops that ignore the sign.
template <class Format, class Wrapping = Format>
void ReduceAs(uint8_t* accumulator, const uint8_t* source, size_t count, Op op) {
  if (op == Op::kSum || op == Op::kAverage) return ReduceLoop<Wrapping, Op::kSum>(accumulator, source, count);
  if (op == Op::kProduct) return ReduceLoop<Wrapping, Op::kProduct>(accumulator, source, count);
  if (op == Op::kMin) return ReduceLoop<Format, Op::kMin>(accumulator, source, count);
  if (op == Op::kMax) return ReduceLoop<Format, Op::kMax>(accumulator, source, count);
  if (op == Op::kMinloc) return ReduceLoop<Format, Op::kMinloc>(accumulator, source, count);
  if (op == Op::kMaxloc) return ReduceLoop<Format, Op::kMaxloc>(accumulator, source, count);
  if constexpr (!kIsFloat<typename Format::Wide>) {
    if (op == Op::kBand) return ReduceLoop<Wrapping, Op::kBand>(accumulator, source, count);
    if (op == Op::kBor) return ReduceLoop<Wrapping, Op::kBor>(accumulator, source, count);
    if (op == Op::kBxor) return ReduceLoop<Wrapping, Op::kBxor>(accumulator, source, count);
    if (op == Op::kLand) return ReduceLoop<Wrapping, Op::kLand>(accumulator, source, count);
    if (op == Op::kLor) return ReduceLoop<Wrapping, Op::kLor>(accumulator, source, count);
    if (op == Op::kLxor) return ReduceLoop<Wrapping, Op::kLxor>(accumulator, source, count);
  }
}

void Widen(uint8_t* slot, size_t count, Type type, Op op) {
  if (IsIntegerAverage(type, op)) WithAverage(type, [&](auto average) { average.Widen(slot, count); });
  if (type == Type::kF16) WidenLoop<F16>(slot, count);
  if (type == Type::kBf16) WidenLoop<Bf16>(slot, count);
}

// clang-format off
void Reduce(uint8_t* accumulator, const uint8_t* source, size_t count, Type type, Op op, bool partial) {
  if (IsIntegerAverage(type, op)) {
    return WithAverage(type, [&](auto average) { average.Reduce(accumulator, source, count, partial); });
  }
  switch (partial && IsHalf(type) ? Type::kF32 : type) {
    case Type::kI8:   return ReduceAs<Plain<int8_t>, Plain<uint8_t>>(accumulator, source, count, op);
    case Type::kI16:  return ReduceAs<Plain<int16_t>, Plain<uint16_t>>(accumulator, source, count, op);
    case Type::kI32:  return ReduceAs<Plain<int32_t>, Plain<uint32_t>>(accumulator, source, count, op);
    case Type::kI64:  return ReduceAs<Plain<int64_t>, Plain<uint64_t>>(accumulator, source, count, op);
    case Type::kU8:   return ReduceAs<Plain<uint8_t>>(accumulator, source, count, op);
    case Type::kU16:  return ReduceAs<Plain<uint16_t>>(accumulator, source, count, op);
    case Type::kU32:  return ReduceAs<Plain<uint32_t>>(accumulator, source, count, op);
    case Type::kU64:  return ReduceAs<Plain<uint64_t>>(accumulator, source, count, op);
    case Type::kF16:  return ReduceAs<F16>(accumulator, source, count, op);
    case Type::kBf16: return ReduceAs<Bf16>(accumulator, source, count, op);
    case Type::kF32:  return ReduceAs<Plain<float>>(accumulator, source, count, op);
    case Type::kF64:  return ReduceAs<Plain<double>>(accumulator, source, count, op);
  }
}

void Finish(uint8_t* slot, size_t count, Type type, Op op, uint32_t ranks) {
  // x or x is 0 or 1.
  if (IsLogicalOp(op)) return Reduce(slot, slot, count, type, Op::kLor, true);
  if (IsIntegerAverage(type, op)) return WithAverage(type, [&](auto average) { average.Finish(slot, count, ranks); });
  const uint32_t divisor = op == Op::kAverage ? ranks : 1;
  switch (type) {
    case Type::kF16:  return FinishFloats<F16>(slot, count, divisor);
    case Type::kBf16: return FinishFloats<Bf16>(slot, count, divisor);
    case Type::kF32:  return FinishFloats<Plain<float>>(slot, count, divisor);
    case Type::kF64:  return FinishFloats<Plain<double>>(slot, count, divisor);
    default:          return;
  }
}
// clang-format on

}  // namespace
}  // namespace offramp
