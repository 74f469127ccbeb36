// Runs a plane's main loop on Node's thread.
#pragma once

#include "../plane/plane.h"
#include "reporter.h"

namespace offramp::binding {

class Driver {
 public:
  Driver(const Napi::Object& listener, const Kernels& kernels, size_t staging_bytes, uint32_t threads,
         int silence_seconds)
      : reporter(listener), plane(reporter, kernels, staging_bytes, threads, silence_seconds) {}

  // Does nothing when called from an event handler, because the outer Drive is still running.
  void Drive(bool ready) {
    if (std::exchange(driving_, true)) return;
    plane.Drive(ready);
    driving_ = false;
  }

  Reporter reporter;
  Plane plane;

 private:
  bool driving_ = false;
};

}  // namespace offramp::binding
