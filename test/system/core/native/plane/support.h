// Checks, and the round's random numbers.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#define CHECK(holds, why) ((holds) ? void() : offramp::test::Die(__FILE__, __LINE__, why))

// The sanitizers' runtimes have it, but g++ ships no header for it.
extern "C" size_t __sanitizer_get_current_allocated_bytes();

namespace offramp::test {

[[noreturn]] inline void Die(const char* file, int line, const std::string& why) {
  std::fprintf(stderr, "%s:%d: %s\n", file, line, why.c_str());
  _exit(1);
}

inline bool StartsWith(std::string_view text, std::string_view start) { return text.substr(0, start.size()) == start; }

template <typename Plain>
std::string BytesOf(const Plain& plain) {
  return {reinterpret_cast<const char*>(&plain), sizeof plain};
}

inline uint64_t random_state;

// SplitMix64.
inline uint64_t Random() {
  uint64_t bits = random_state += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

inline uint64_t Below(uint64_t bound) { return Random() % bound; }
inline bool OneIn(uint64_t odds) { return Below(odds) == 0; }
// Below 2 to that power, and as often short as long.
inline uint64_t OfBits(int bits) { return Below(uint64_t{2} << Below(bits)); }

template <typename List>
auto& Pick(List& list) {
  return list[Below(std::size(list))];
}

[[gnu::optimize("O1")]] inline void Scramble(char* bytes, size_t length, uint64_t state) {
  for (size_t at = 0; at < length; at++) bytes[at] = (state = state * 6364136223846793005 + 1) >> 56;
}

inline std::string Noise(size_t length) {
  std::string bytes(length, 0);
  Scramble(bytes.data(), length, Random());
  return bytes;
}

}  // namespace offramp::test
