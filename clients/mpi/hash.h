// A hash that gives the same value on every rank.
#pragma once

#include <cstdint>

namespace shim {

// SplitMix64's finalizer.
inline uint64_t scramble(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

inline uint64_t hash(uint64_t so_far, uint64_t value) {
  return scramble(scramble(so_far + 0x9e3779b97f4a7c15) + value);
}

}  // namespace shim
