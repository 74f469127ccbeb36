// Generated from common/calls/*.toml by `npm run generate`. Do not edit.
// clang-format off
#pragma once

// X(name, bytes, whether it is a float, format), in the order of their numbers, from 1.
#define OFFRAMP_DATATYPES(X) \
  X(kI8, 1, false, Plain<int8_t>) \
  X(kI16, 2, false, Plain<int16_t>) \
  X(kI32, 4, false, Plain<int32_t>) \
  X(kI64, 8, false, Plain<int64_t>) \
  X(kU8, 1, false, Plain<uint8_t>) \
  X(kU16, 2, false, Plain<uint16_t>) \
  X(kU32, 4, false, Plain<uint32_t>) \
  X(kU64, 8, false, Plain<uint64_t>) \
  X(kF16, 2, true, F16) \
  X(kBf16, 2, true, Bf16) \
  X(kF32, 4, true, Plain<float>) \
  X(kF64, 8, true, Plain<double>) \

