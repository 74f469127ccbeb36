// The question and the answer of Events::CheckCall.
#pragma once

#include <string>

#include "requests.h"

namespace offramp::plane {

// The state of the calling rank and its user when a call arrives.
struct LaneState {
  // The number by which the rank names the group, and whether it is in that group.
  uint64_t group;
  bool admitted;
  // The call's sequence number, and the lowest that the rank has not used.
  uint64_t sequence, next;
  // Calls in flight: the rank's accepted calls, its refused calls, and all of its user's calls.
  size_t pending, refusals, of_user;
};

// The facts that hold for every call with the same Request::shape.
struct Shape {
  // An encoded Failure, if the call is refused. A refused shape is not cached.
  std::string refusal;
  // An encoded RankArguments, and an encoded CallRecord.
  std::string args, summary;
  // For a send or a receive: the encoded Submit fields that only those calls have.
  std::string addressing;
  bool point_to_point, receives, has_into, in_place;
  // `input` lies within Request::buffer. `output` lies within Request::into if `has_into`, and otherwise within
  // `buffer`.
  Extent input, output;
  uint64_t timeout_ms;
  // For the totals.
  uint64_t collective, bytes;
};

}  // namespace offramp::plane
