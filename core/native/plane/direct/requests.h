// What a rank says on its direct lane, and what it is answered: a few of the messages of a session, as
// proto/offramp/v1/collectives.proto defines them. A malformed request throws ProtocolError.
#pragma once

#include "../collectives/frames.h"

namespace offramp::plane {

struct Extent {
  uint64_t offset = 0, length = 0;
};

struct Request {
  enum Body { kCall = 2, kCancel = 4, kPing = 5 };
  uint64_t id = 0;
  Body kind = kPing;
  // Of a cancel.
  uint64_t cancelled = 0;

  // Of a call. The operands refer to the request's own bytes.
  uint64_t group = 0, sequence = 0;
  Submit::Operand buffer, into;
  // An encoded Call, less what changes from one start to the next: its sequence, its pointers and its data. TypeScript
  // checks these very bytes, and its verdict holds for every call that has them.
  std::string shape;

  static Request Read(std::string_view bytes);
};

std::string WriteAcknowledgement(uint64_t id);
// `failure` is encoded, or is made of a code and a message.
std::string WriteError(uint64_t id, std::string_view failure);
std::string WriteFailure(uint64_t code, std::string_view message);
std::string WriteResult(uint64_t id, const Complete& complete, Extent output);
uint64_t CodeOf(std::string_view failure);

}  // namespace offramp::plane
