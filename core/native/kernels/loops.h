// The kernels' loops, and the choice among them by type and op.
//
// An unaligned head or a short tail is padded to a whole vector on the stack. It then goes through the same code as the
// rest, so the result does not depend on alignment.
#pragma once

#include "averages.h"
#include "formats.h"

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

// The loop runs backwards, so that it overwrites only elements that it has read.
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

template <class Format>
using Element = Lane<typename Format::Raw>;

template <class Format>
constexpr bool kIsInteger = !kIsFloat<typename Format::Wide>;

void Widen(uint8_t* slot, size_t count, Type type, Op op) {
  WithFormat(type, [&](auto format) {
    using Format = decltype(format);
    if constexpr (kIsInteger<Format>) {
      if (op == Op::kAverage) Average<Element<Format>>::Widen(slot, count);
    } else if constexpr (Sizes<Format>::kRaw < Sizes<Format>::kWide) {
      WidenLoop<Format>(slot, count);
    }
  });
}

void Reduce(uint8_t* accumulator, const uint8_t* source, size_t count, Type type, Op op, bool partial) {
  WithFormat(partial && IsNarrowFloat(type) ? Type::kF32 : type, [&](auto format) {
    using Format = decltype(format);
    if constexpr (kIsInteger<Format>) {
      if (op == Op::kAverage) return Average<Element<Format>>::Reduce(accumulator, source, count, partial);
      ReduceAs<Format, Plain<std::make_unsigned_t<Element<Format>>>>(accumulator, source, count, op);
    } else {
      ReduceAs<Format>(accumulator, source, count, op);
    }
  });
}

void Finish(uint8_t* slot, size_t count, Type type, Op op, uint32_t ranks) {
  // With one rank, the input has not been through the op. `x or x` turns it into 0 or 1.
  if (IsLogicalOp(op)) return Reduce(slot, slot, count, type, Op::kLor, true);
  WithFormat(type, [&](auto format) {
    using Format = decltype(format);
    if constexpr (kIsInteger<Format>) {
      if (op == Op::kAverage) Average<Element<Format>>::Finish(slot, count, ranks);
    } else {
      FinishFloats<Format>(slot, count, op == Op::kAverage ? ranks : 1);
    }
  });
}

}  // namespace
}  // namespace offramp
