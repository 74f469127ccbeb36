// The reduction kernels, free of Node so that they can be cross-compiled and run alone. They trust their arguments,
// which addon.cc checks. kernels.ts says what each does, and docs/users/numerics.md has the rules.
#pragma once

#include <cstddef>
#include <cstdint>

namespace offramp {

// Numbered as DataType and ReduceOp in proto/offramp/v1/common.proto.
enum class Type { kI8 = 1, kI16, kI32, kI64, kU8, kU16, kU32, kU64, kF16, kBf16, kF32, kF64 };
enum class Op { kSum = 1, kProduct, kMin, kMax, kAverage, kBand, kBor, kBxor, kLand, kLor, kLxor, kMinloc, kMaxloc };

constexpr bool IsHalf(Type type) { return type == Type::kF16 || type == Type::kBf16; }
constexpr bool IsFloat(Type type) { return type >= Type::kF16; }
constexpr bool IsIntegerOp(Op op) { return op >= Op::kBand && op <= Op::kLxor; }
constexpr bool IsLogicalOp(Op op) { return op >= Op::kLand && op <= Op::kLxor; }
constexpr bool IsIntegerAverage(Type type, Op op) { return op == Op::kAverage && !IsFloat(type); }
constexpr bool IsPairOp(Op op) { return op == Op::kMinloc || op == Op::kMaxloc; }

constexpr size_t RawBytes(Type type) {
  constexpr size_t kBytes[] = {0, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
  return kBytes[static_cast<int>(type)];
}

// As accumulatorBytes in common/calls/elements.ts.
constexpr size_t AccumulatorBytes(Type type, Op op) {
  if (IsIntegerAverage(type, op)) return RawBytes(type) == 1 ? 4 : 2 * RawBytes(type);
  return IsHalf(type) ? sizeof(float) : RawBytes(type);
}

// One instruction set's build of the kernels. Every build gives the same bits.
struct Kernels {
  const char* name;
  void (*widen)(uint8_t* slot, size_t count, Type type, Op op);
  void (*reduce)(uint8_t* accumulator, const uint8_t* source, size_t count, Type type, Op op, bool partial);
  void (*finish)(uint8_t* slot, size_t count, Type type, Op op, uint32_t ranks);
};

// Runs on every processor of this architecture: SSE2 on x86-64, NEON on Armv8.0.
const Kernels& BaselineKernels();

// Null unless this processor has AVX2 and F16C.
const Kernels* Avx2Kernels();

inline const Kernels& FastestKernels() {
  const Kernels* avx2 = Avx2Kernels();
  return avx2 ? *avx2 : BaselineKernels();
}

}  // namespace offramp
