#include "frames.h"

#include "../util/protobuf.h"

namespace offramp::plane {
namespace {

// Collective, in proto/offramp/v1/common.proto.
constexpr uint64_t kSend = 12, kReceive = 13;
// MAX_RANKS: no round has more engines.
constexpr size_t kMaxParts = 4096;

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

// A remote buffer is written as field `number`, and an inline buffer as the next field.
void PutOperand(std::string& out, int number, const Submit::Operand& operand, bool is_input) {
  if (operand.remote) {
    std::string span;
    PutNumber(span, 1, operand.remote->key);
    PutNumber(span, 2, operand.remote->offset);
    PutNumber(span, 3, operand.length);
    PutBytes(out, number, span);
  } else if (is_input) {
    PutBytes(out, number + 1, operand.data.empty() ? std::string(operand.length, 0) : operand.data);
  } else {
    PutNumber(out, number + 1, operand.length);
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

void Submit::SetArguments(std::string_view encoded) {
  for (Fields field(args = encoded); field.Next();) {
    if (field.number == 1) rank = field.value;
    if (field.number == 2) signature = field.bytes;
    if (field.number == 5) refused = true;
  }
  for (Fields field(signature); field.Next();) {
    if (field.number == 1) point_to_point = field.value == kSend || field.value == kReceive;
  }
}

std::string Submit::Write(std::string_view group, std::string_view rest) const {
  std::string body(rest);
  PutNumber(body, 1, ticket);
  PutBytes(body, 3, args);
  PutOperand(body, 4, input, true);
  PutOperand(body, 6, output, false);
  PutNumber(body, 9, timeout_ms);
  return WriteFrame(group, Frame::kSubmit, body);
}

Complete Complete::Read(std::string_view body) {
  Complete complete;
  for (Fields field(body); field.Next();) {
    if (field.number == 2) complete.ticket = field.value;
    if (field.number == 3) complete.error = field.bytes;
    if (field.number == 4) complete.output = field.bytes;
    if (field.number == 5) complete.algorithm = field.bytes;
    if (field.number == 6) complete.sender = field.value;
    if (field.number == 7) complete.length = field.value;
  }
  return complete;
}

Submit Submit::Read(std::string_view body) {
  Submit submit;
  for (Fields field(body); field.Next();) {
    if (field.number == 1) submit.ticket = field.value;
    if (field.number == 2) submit.sequence = field.value;
    if (field.number == 3) submit.args = field.bytes;
    if (field.number == 4) submit.input = ReadSpan(field.bytes);
    if (field.number == 5) submit.input = {{}, field.bytes.size(), field.bytes};
    if (field.number == 6) submit.output = ReadSpan(field.bytes);
    if (field.number == 7) submit.output = {{}, field.value, {}};
    if (field.number == 8) submit.in_place = field.value;
    if (field.number == 9) submit.timeout_ms = field.value;
  }
  submit.SetArguments(submit.args);
  return submit;
}

Round Round::Read(std::string_view body) {
  Round round;
  for (Fields field(body); field.Next();) {
    if (field.number == 1) round.sequence = field.value;
    if (field.number == 2) round.step = field.value;
    if (field.number == 3) round.signature = field.bytes;
    if (field.number == 4) round.mismatched = field.value;
    if (field.number == 5) round.parts.push_back(field.bytes);
    if (field.number == 6) round.diagnosis = field.value;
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
  PutNumber(body, 4, mismatched);
  for (std::string_view part : parts) PutBytes(body, 5, part);
  PutNumber(body, 6, diagnosis);
  PutNumber(body, 7, unreserved);
  return WriteFrame(group, Frame::kRound, body);
}

std::string WriteComplete(std::string_view group, uint32_t rank, uint64_t ticket, std::string_view output,
                          std::string_view outcome) {
  std::string body;
  PutNumber(body, 1, rank);
  PutNumber(body, 2, ticket);
  if (!output.empty()) PutBytes(body, 4, output);
  body += outcome;
  return WriteFrame(group, Frame::kComplete, body);
}

void AppendArguments(std::string& all_args, std::string_view args) { PutBytes(all_args, 1, args); }

}  // namespace offramp::plane
