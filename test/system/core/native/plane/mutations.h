// Small changes to valid traffic, which get much further into a parser than random bytes do.
#pragma once

#include "encoding.h"

namespace offramp::test {

inline uint64_t MutateNumber(uint64_t number) {
  switch (Below(6)) {
    case 0:
      return Below(4);
    case 1:
      return number + Below(5) - 2;
    case 2:
      return number ^ uint64_t { 1 } << Below(64);
    case 3:
      return (uint64_t{1} << Below(64)) + Below(3) - 1;
    case 4:
      return -Below(64);
    default:
      return OfBits(16);
  }
}

inline void MutateBytes(std::string& bytes) {
  if (bytes.empty() || OneIn(5)) return void(bytes += Noise(OfBits(8)));
  const size_t at = Below(bytes.size());
  switch (Below(4)) {
    case 0:
      return bytes.resize(at);
    case 1:
      return void(bytes.insert(at, Below(12), OneIn(2) ? '\xff' : '\0'));
    case 2:
      return void(bytes[at] ^= 1 << Below(8));
    default:
      bytes[at] = Random();
  }
}

// Mostly it stays well-formed, so that it reaches the group.
inline void MutateMessage(std::string& message) {
  std::vector<Field> fields = FieldsOf(message);
  if (fields.empty() || OneIn(12)) return MutateBytes(message);
  // The largest is likeliest to be the body.
  Field* chosen = &Pick(fields);
  if (Field& other = Pick(fields); fields.size() == 2 && other.bytes.size() > chosen->bytes.size()) chosen = &other;
  std::string added;
  switch (Below(chosen->nested ? 20 : 10)) {
    case 0:
      fields.erase(fields.begin() + (chosen - fields.data()));
      break;
    case 1:
      for (size_t copies = chosen->bytes.size() < 64 && OneIn(3) ? 5000 : 1; copies > 0; copies--) {
        added += chosen->Encode();
      }
      break;
    case 2:
      chosen->number = Below(12);
      break;
    case 3:
      chosen->nested = !chosen->nested;
      break;
    case 4:
      added = OneIn(2) ? Number(1 + Below(9), MutateNumber(1)) : Nested(1 + Below(9), Noise(OfBits(4)));
      break;
    case 5:
      added = OneIn(2) ? Varint(Below(12) << 3 | 1) + Noise(8) : Varint(Below(12) << 3 | 5) + Noise(4);
      break;
    default:
      chosen->nested ? MutateMessage(chosen->bytes) : void(chosen->value = MutateNumber(chosen->value));
  }
  message.clear();
  for (const Field& field : fields) message += field.Encode();
  message += added;
}

inline void MutateControls(std::string& controls) {
  const size_t at = Below(controls.size() / sizeof(Control)) * sizeof(Control);
  Control control;
  std::memcpy(&control, controls.data() + at, sizeof control);
  uint32_t* const narrow[] = {&control.kind, &control.ticket, &control.key, &control.length};
  uint64_t* const wide[] = {&control.label.group, &control.label.flow, &control.label.message, &control.offset};
  if (OneIn(3)) {
    control.kind = 1 + Below(3);
  } else if (OneIn(3)) {
    uint64_t& word = *Pick(wide);
    word = MutateNumber(word);
  } else {
    uint32_t& word = *Pick(narrow);
    word = MutateNumber(word);
  }
  controls.replace(at, OneIn(3) ? 0 : sizeof control, BytesOf(control));
}

inline void MutateRecord(Record& record) {
  if (record.payload.empty() || OneIn(record.kind == Kind::kFrame || record.kind == Kind::kControls ? 5 : 1)) {
    uint64_t* const words[] = {&record.offset, &record.key, &record.length, &record.acks};
    if (!OneIn(3)) {
      uint64_t& word = *Pick(words);
      word = MutateNumber(word);
    } else if (OneIn(2) || record.payload.empty()) {
      record.kind = Kind(OneIn(8) ? Random() : Below(13));
    } else {
      MutateBytes(record.payload);
      record.length = record.payload.size();
    }
    // Otherwise the records after it are read from the wrong byte.
    if (!record.payload.empty() && record.length < 1 << 20 && OneIn(2)) record.payload.resize(record.length);
    return;
  }
  record.kind == Kind::kFrame ? MutateMessage(record.payload) : MutateControls(record.payload);
  record.length = record.payload.size();
}

}  // namespace offramp::test
