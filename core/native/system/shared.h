// What the system addon hands to the data plane's addon, by way of JavaScript.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

namespace offramp {

// A mapping, whose pages stay mapped while `owner` is held.
struct Mapped {
  std::shared_ptr<void> owner;
  uint8_t* data = nullptr;
  size_t length = 0;
};

struct Mappings {
  // Empty if there is none with that id.
  Mapped (*find)(size_t id);
};

// The descriptor of a Watch.
struct Endpoint {
  int fd;
  bool open = true;
  // Called in place of JavaScript when the descriptor is ready.
  std::function<void()> serve;
};

}  // namespace offramp
