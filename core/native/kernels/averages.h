// Averages of integers. The sum is kept in a type that it cannot overflow, so the result is exact.
#pragma once

#include <type_traits>

#include "kernels.h"
#include "vector.h"

namespace offramp {
namespace {

// Wide enough for the sum of the largest group.
template <class Raw>
using SumOf = std::conditional_t<sizeof(Raw) <= 2, int32_t, std::conditional_t<sizeof(Raw) == 4, int64_t, __int128>>;

template <class Raw>
struct Average {
  using Sum = SumOf<Raw>;

  // The loop runs backwards, so that it overwrites only elements that it has read.
  static void Widen(uint8_t* slot, size_t count) {
    for (size_t i = count; i-- > 0;) Store(slot + i * sizeof(Sum), static_cast<Sum>(Load<Raw>(slot + i * sizeof(Raw))));
  }

  static void Reduce(uint8_t* sums, const uint8_t* source, size_t count, bool partial) {
    partial ? Add<Sum>(sums, source, count) : Add<Raw>(sums, source, count);
  }

  // Neither AVX2 nor NEON divides vectors of integers. For 32-bit sums, dividing as doubles and truncating gives the
  // same quotient and is faster. A double is not precise enough for the wider sums.
  static void Finish(uint8_t* slot, size_t count, uint32_t ranks) {
    using Quotient = std::conditional_t<sizeof(Raw) <= 2, double, Sum>;
    for (size_t i = 0; i < count; i++) {
      const Quotient mean = static_cast<Quotient>(Load<Sum>(slot + i * sizeof(Sum))) / static_cast<Quotient>(ranks);
      Store(slot + i * sizeof(Raw), static_cast<Raw>(static_cast<Sum>(mean)));
    }
  }

 private:
  // A partial sum from a peer may hold any value, so the addition wraps to avoid undefined behaviour.
  template <class Source>
  static void Add(uint8_t* __restrict sums, const uint8_t* __restrict source, size_t count) {
    for (size_t i = 0; i < count; i++, sums += sizeof(Sum), source += sizeof(Source)) {
      Sum sum;
      __builtin_add_overflow(Load<Sum>(sums), static_cast<Sum>(Load<Source>(source)), &sum);
      Store(sums, sum);
    }
  }
};

}  // namespace
}  // namespace offramp
