#pragma once

#include <stdexcept>

namespace offramp::plane {

// A peer sent something malformed. That closes its connection or fails its group, and nothing else.
struct ProtocolError : std::runtime_error {
  using runtime_error::runtime_error;
};

// Memory could not be pinned. The message names the agent, its limit and the remedy.
struct Exhausted : std::runtime_error {
  using runtime_error::runtime_error;
};

}  // namespace offramp::plane
