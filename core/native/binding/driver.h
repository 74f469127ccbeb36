// Runs a plane's main loop on Node's thread.
#pragma once

#include "../plane/plane.h"
#include "reporter.h"

namespace offramp::binding {

class Relay;

// Relays keep it too, since the collector takes objects in any order.
class Driver {
 public:
  Driver(const Napi::Object& listener, const Kernels& kernels, size_t staging_bytes, uint32_t threads)
      : reporter(listener), plane(reporter, kernels, staging_bytes, threads) {}

  // Does nothing from within an event, as the loop that reported that goes on.
  void Drive(bool ready) {
    if (std::exchange(driving_, true)) return;
    plane.Drive(ready);
    driving_ = false;
  }

  Reporter reporter;
  Plane plane;
  // Those that await a Complete.
  std::vector<Relay*> relays;

 private:
  bool driving_ = false;
};

std::shared_ptr<Driver> DriverOf(const Napi::Value& plane);

// The interceptor of a driver's plane.
bool OfferToRelays(Driver& driver, uint32_t link, std::string_view frame);
void ExportRelay(Napi::Env env, Napi::Object exports);

}  // namespace offramp::binding
