// Decodes the requests on a direct lane and encodes the responses. They are a subset of a session's messages in
// proto/offramp/v1/collectives.proto. A malformed request throws ProtocolError.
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
  // For a cancel: the id of the request to cancel.
  uint64_t cancelled = 0;

  // For a call. The operands point into the request's bytes.
  uint64_t group = 0, sequence = 0;
  Submit::Operand buffer, into;
  // The encoded Call without the fields that change between repeats: sequence number, pointers and data. TypeScript
  // checks exactly these bytes, so its answer holds for every call with the same shape.
  std::string shape;

  static Request Read(std::string_view bytes);
};

std::string WriteAcknowledgement(uint64_t id);
// `failure` is an encoded Failure, as WriteFailure makes.
std::string WriteError(uint64_t id, std::string_view failure);
std::string WriteFailure(uint64_t code, std::string_view message);
std::string WriteResult(uint64_t id, const Complete& complete, Extent output);
uint64_t CodeOf(std::string_view failure);

}  // namespace offramp::plane
