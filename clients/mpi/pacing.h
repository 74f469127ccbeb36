// MPI moves its own messages only while it is called, and has no descriptor to sleep on. So a wait for an offloaded
// call polls MPI between sleeps, which the DPU's answer cuts short, and which lengthen while MPI finds nothing to do.
#pragma once

#include <time.h>

#include <algorithm>

#include "calls.h"

namespace shim {

class Pacing {
 public:
  // Waking is most of what a large call costs the host. So unless the program is waiting for MPI's own requests too,
  // sleeps grow with the call's `bytes`, and delay MPI's messages by about as long as the call takes anyway.
  Pacing(size_t bytes, bool waits_for_mpi)
      : longest_(waits_for_mpi ? 1ms : std::clamp<Time>(Time(bytes / kBytesPerMicrosecond), 1ms, 10ms)),
        length_(waits_for_mpi ? kShortest : longest_ / 4) {}

  // Sleeps unless `poll` returns true, or MPI is busy.
  template <class Poll>
  void poll_or_sleep(Poll poll) {
    const auto before = cpu_time();
    if (poll()) return;
    // Only the time that it took tells whether MPI did any work.
    if (cpu_time() - before > kBusy) return void(length_ = kShortest);
    doze(length_);
    length_ = std::min(length_ * 2, longest_);
  }

 private:
  using Time = std::chrono::microseconds;
  static constexpr Time kBusy = 50us, kShortest = 50us;
  static constexpr size_t kBytesPerMicrosecond = 2000;

  static std::chrono::nanoseconds cpu_time() {
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
  }

  const Time longest_;
  Time length_;
};

}  // namespace shim
