// What a Watch shares with the relays that use its socket.
#pragma once

#include <memory>
#include <vector>

#include "system.h"

namespace offramp {

class Relay;

struct Endpoint {
  int fd;
  bool open = true;
  // Its owner has parsed all that it has read, and wants nothing but to read more.
  bool between_messages = false, only_reading = false;
  std::vector<Relay*> armed;

  bool AtRest() const { return open && between_messages && only_reading; }
};

std::shared_ptr<Endpoint> EndpointOf(const Napi::Value& watch);

// Lets the armed relays take what is theirs. False if that leaves something for JavaScript.
bool RunRelays(Endpoint& readable);

}  // namespace offramp
