// What TypeScript is asked about a direct rank's call, and what it answers.
#pragma once

#include <string>

#include "requests.h"

namespace offramp::plane {

// Where a call stands among the others of its rank and its user.
struct Standing {
  // The number by which the rank names the group, and whether it is in that group.
  uint64_t group;
  bool admitted;
  // The call's, and the lowest that the rank has not used.
  uint64_t sequence, next;
  size_t pending, refusals, of_user;
};

// What holds for every call with the same Request::shape.
struct Shape {
  // An encoded Failure, if the call is refused. Such a shape serves only once.
  std::string refusal;
  // An encoded RankArguments, and an encoded CallRecord.
  std::string args, summary;
  // Of a send or a receive: the encoded fields of Submit that only those have.
  std::string addressing;
  bool point_to_point, receives, has_into, in_place;
  // Of `buffer`; and of `into`, or else of `buffer`.
  Extent input, output;
  uint64_t timeout_ms;
  // For the totals.
  uint64_t collective, bytes;
};

}  // namespace offramp::plane
