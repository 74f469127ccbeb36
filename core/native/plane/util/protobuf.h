// As much of the wire format of protocol buffers as the data plane needs. Malformed bytes throw ProtocolError.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "errors.h"

namespace offramp::plane {

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

// Walks the fields of one message. A field has a `value` or `bytes`, and the other is empty.
class Fields {
 public:
  explicit Fields(std::string_view message) : rest_(message) {}

  bool Next() {
    if (rest_.empty()) return false;
    start_ = rest_.data();
    const uint64_t tag = TakeVarint();
    number = tag >> 3;
    value = 0;
    bytes = {};
    switch (tag & 7) {
      case kVarint:
        value = TakeVarint();
        return true;
      case kDelimited:
        bytes = Take(TakeVarint());
        return true;
      case kFixed64:
      case kFixed32:
        Take((tag & 7) == kFixed64 ? 8 : 4);
        return true;
      default:
        throw ProtocolError("a frame with a field of no known type");
    }
  }

  // With its tag.
  std::string_view encoded() const { return {start_, static_cast<size_t>(rest_.data() - start_)}; }

  uint64_t number = 0, value = 0;
  std::string_view bytes;

 private:
  std::string_view Take(uint64_t length) {
    if (length > rest_.size()) throw ProtocolError("a frame that ends within a field");
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(length);
    return taken;
  }

  uint64_t TakeVarint() {
    uint64_t number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const uint8_t byte = Take(1)[0];
      number |= uint64_t{byte & 127u} << shift;
      if (byte < 128) return number;
    }
    throw ProtocolError("a frame with too long a number");
  }

  std::string_view rest_;
  const char* start_ = nullptr;
};

inline void PutVarint(std::string& out, uint64_t value) {
  for (; value > 127; value >>= 7) out.push_back(value | 128);
  out.push_back(value);
}

inline void PutNumber(std::string& out, int number, uint64_t value) {
  if (value == 0) return;
  PutVarint(out, number << 3 | kVarint);
  PutVarint(out, value);
}

inline void PutBytes(std::string& out, int number, std::string_view bytes) {
  PutVarint(out, number << 3 | kDelimited);
  PutVarint(out, bytes.size());
  out += bytes;
}

}  // namespace offramp::plane
