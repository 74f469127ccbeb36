// Protobuf and the wire's records, in code that shares nothing with the data plane's.
#pragma once

#include "../../../../../core/native/plane/transports/wire.h"
#include "support.h"

namespace offramp::test {

using namespace plane;

inline std::string Varint(uint64_t value) {
  return value < 128 ? std::string(1, value) : char(value | 128) + Varint(value >> 7);
}
inline std::string Number(uint64_t field, uint64_t value) { return Varint(field << 3) + Varint(value); }
inline std::string Nested(uint64_t field, const std::string& bytes) {
  return Varint(field << 3 | 2) + Varint(bytes.size()) + bytes;
}

struct Field {
  uint64_t number = 0, value = 0;
  bool nested = false;
  std::string bytes;

  std::string Encode() const { return nested ? Nested(number, bytes) : Number(number, value); }
};

// As many as make sense.
inline std::vector<Field> FieldsOf(std::string_view rest) {
  const auto take = [&rest] {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && !rest.empty(); shift += 7) {
      const uint8_t byte = rest[0];
      rest.remove_prefix(1);
      value |= uint64_t(byte & 127) << shift;
      if (byte < 128) break;
    }
    return value;
  };
  std::vector<Field> fields;
  while (!rest.empty()) {
    const uint64_t tag = take(), value = take();
    const bool nested = tag % 8 == 2;
    if (nested ? value > rest.size() : tag % 8 != 0) break;
    fields.push_back({tag >> 3, value, nested, std::string(rest.substr(0, nested ? value : 0))});
    rest.remove_prefix(fields.back().bytes.size());
  }
  return fields;
}

inline Field FieldOf(std::string_view message, uint64_t number) {
  for (Field& field : FieldsOf(message)) {
    if (field.number == number) return field;
  }
  return {};
}

constexpr size_t kRecordHeaderBytes = 16;

struct Record {
  Kind kind = Kind::kHeartbeat;
  uint64_t offset = 0, key = 0, length = 0, acks = 0;
  std::string payload = {};

  static Record Of(Kind kind, const std::string& payload) { return {kind, 0, 0, payload.size(), 0, payload}; }

  std::string Encode() const {
    return BytesOf(uint8_t(kind) | acks % 256 << 8 | offset << 16) + BytesOf(uint32_t(key) | length << 32) + payload;
  }

  // Takes a whole record off the front of valid traffic.
  bool TakeFrom(std::string& stream) {
    if (stream.size() < kRecordHeaderBytes) return false;
    uint64_t words[2];
    std::memcpy(words, stream.data(), sizeof words);
    *this = {Kind(words[0] % 256), words[0] >> 16, uint32_t(words[1]), words[1] >> 32, words[0] >> 8 & 255};
    const size_t follows = kind == Kind::kRead || kind == Kind::kRefused ? 0 : length;
    if (stream.size() < kRecordHeaderBytes + follows) return false;
    payload = stream.substr(kRecordHeaderBytes, follows);
    stream.erase(0, kRecordHeaderBytes + follows);
    return true;
  }
};

}  // namespace offramp::test
