#include "frames.h"

namespace offramp::plane {
namespace {

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };
// Collective, in proto/offramp/v1/common.proto.
constexpr uint64_t kSend = 12, kReceive = 13;
// MAX_RANKS: no round has more engines.
constexpr size_t kMaxParts = 4096;

// Walks the fields of one message. A field has a `value` or `bytes`, and the other is empty.
class Fields {
 public:
  explicit Fields(std::string_view message) : rest_(message) {}

  bool Next() {
    if (rest_.empty()) return false;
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
};

void PutVarint(std::string& out, uint64_t value) {
  for (; value > 127; value >>= 7) out.push_back(value | 128);
  out.push_back(value);
}

void PutNumber(std::string& out, int number, uint64_t value) {
  if (value == 0) return;
  PutVarint(out, number << 3 | kVarint);
  PutVarint(out, value);
}

void PutBytes(std::string& out, int number, std::string_view bytes) {
  PutVarint(out, number << 3 | kDelimited);
  PutVarint(out, bytes.size());
  out += bytes;
}

std::string WriteFrame(std::string_view group, Frame::Body kind, std::string_view body) {
  std::string frame;
  frame.reserve(group.size() + body.size() + 16);
  PutBytes(frame, 1, group);
  PutBytes(frame, kind, body);
  return frame;
}

Submit::Operand ReadSpan(std::string_view bytes) {
  Submit::Operand span{Remote{}, 0, {}};
  for (Fields field(bytes); field.Next();) {
    if (field.number == 1) span.remote->key = field.value;
    if (field.number == 2) span.remote->offset = field.value;
    if (field.number == 3) span.length = field.value;
  }
  return span;
}

void ReadClaim(Submit& submit) {
  for (Fields field(submit.claim); field.Next();) {
    if (field.number == 1) submit.rank = field.value;
    if (field.number == 2) submit.signature = field.bytes;
    if (field.number == 5) submit.refused = true;
  }
  for (Fields field(submit.signature); field.Next();) {
    if (field.number == 1) submit.point_to_point = field.value == kSend || field.value == kReceive;
  }
}

}  // namespace

Frame Frame::Read(std::string_view bytes) {
  Frame frame;
  for (Fields field(bytes); field.Next();) {
    if (field.number == 1) {
      frame.group = field.bytes;
    } else {
      frame.kind = field.number == kSubmit || field.number == kRound ? Body(field.number) : kOther;
      frame.body = field.bytes;
    }
  }
  return frame;
}

Submit Submit::Read(std::string_view body) {
  Submit submit;
  for (Fields field(body); field.Next();) {
    if (field.number == 1) submit.ticket = field.value;
    if (field.number == 2) submit.sequence = field.value;
    if (field.number == 3) submit.claim = field.bytes;
    if (field.number == 4) submit.input = ReadSpan(field.bytes);
    if (field.number == 5) submit.input = {{}, field.bytes.size(), field.bytes};
    if (field.number == 6) submit.output = ReadSpan(field.bytes);
    if (field.number == 7) submit.output = {{}, field.value, {}};
    if (field.number == 8) submit.in_place = field.value;
    if (field.number == 9) submit.timeout_ms = field.value;
  }
  ReadClaim(submit);
  return submit;
}

Round Round::Read(std::string_view body) {
  Round round;
  for (Fields field(body); field.Next();) {
    if (field.number == 1) round.sequence = field.value;
    if (field.number == 2) round.step = field.value;
    if (field.number == 3) round.signature = field.bytes;
    if (field.number == 4) round.disputed = field.value;
    if (field.number == 5) round.parts.push_back(field.bytes);
    if (field.number == 6) round.inquest = field.value;
    if (field.number == 7) round.unreserved = field.value;
    if (round.parts.size() > kMaxParts) throw ProtocolError("a round with too many parts");
  }
  return round;
}

std::string Round::Write(std::string_view group) const {
  std::string body;
  PutNumber(body, 1, sequence);
  PutNumber(body, 2, step);
  PutBytes(body, 3, signature);
  PutNumber(body, 4, disputed);
  for (std::string_view part : parts) PutBytes(body, 5, part);
  PutNumber(body, 6, inquest);
  PutNumber(body, 7, unreserved);
  return WriteFrame(group, Frame::kRound, body);
}

// Byte for byte as TypeScript would write it, since that is what a relay waits for.
std::string WriteComplete(std::string_view group, uint32_t rank, uint64_t ticket, std::string_view output,
                          std::string_view outcome) {
  std::string body;
  PutNumber(body, 1, rank);
  PutNumber(body, 2, ticket);
  if (!output.empty()) PutBytes(body, 4, output);
  body += outcome;
  return WriteFrame(group, Frame::kComplete, body);
}

void AppendClaim(std::string& claims, std::string_view claim) { PutBytes(claims, 1, claim); }

}  // namespace offramp::plane
