// The reduction kernels, free of Node so that they can be cross-compiled and run alone. They trust their arguments,
// which addon.cc checks. kernels.ts says what each does, and docs/users/numerics.md has the rules.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gen/datatypes.h"

namespace offramp {

#define OFFRAMP_NAME(name, bytes, is_float, Format) name,
#define OFFRAMP_BYTES(name, bytes, is_float, Format) bytes,
#define OFFRAMP_IS_FLOAT(name, bytes, is_float, Format) is_float,
enum class Type { kNone, OFFRAMP_DATATYPES(OFFRAMP_NAME) kEnd };
inline constexpr size_t kTypeBytes[] = {0, OFFRAMP_DATATYPES(OFFRAMP_BYTES)};
inline constexpr bool kTypeIsFloat[] = {false, OFFRAMP_DATATYPES(OFFRAMP_IS_FLOAT)};
#undef OFFRAMP_NAME
#undef OFFRAMP_BYTES
#undef OFFRAMP_IS_FLOAT
constexpr uint32_t kLastType = uint32_t(Type::kEnd) - 1;

// Numbered as ReduceOp in proto/offramp/v1/common.proto.
enum class Op { kSum = 1, kProduct, kMin, kMax, kAverage, kBand, kBor, kBxor, kLand, kLor, kLxor, kMinloc, kMaxloc };

constexpr size_t RawBytes(Type type) { return kTypeBytes[static_cast<int>(type)]; }
constexpr bool IsFloat(Type type) { return kTypeIsFloat[static_cast<int>(type)]; }
// These are reduced as f32.
constexpr bool IsNarrowFloat(Type type) { return IsFloat(type) && RawBytes(type) < sizeof(float); }
constexpr bool IsIntegerOp(Op op) { return op >= Op::kBand && op <= Op::kLxor; }
constexpr bool IsLogicalOp(Op op) { return op >= Op::kLand && op <= Op::kLxor; }
constexpr bool IsIntegerAverage(Type type, Op op) { return op == Op::kAverage && !IsFloat(type); }
constexpr bool IsPairOp(Op op) { return op == Op::kMinloc || op == Op::kMaxloc; }

// This must match accumulatorBytes in common/calls/datatypes.ts.
constexpr size_t AccumulatorBytes(Type type, Op op) {
  if (IsIntegerAverage(type, op)) return RawBytes(type) == 1 ? 4 : 2 * RawBytes(type);
  return IsNarrowFloat(type) ? sizeof(float) : RawBytes(type);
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

// Returns null unless this processor has AVX2 and F16C. There is no AVX-512 build: its sums are slower on Ice Lake.
const Kernels* Avx2Kernels();

inline const Kernels& FastestKernels() {
  const Kernels* avx2 = Avx2Kernels();
  return avx2 ? *avx2 : BaselineKernels();
}

}  // namespace offramp
