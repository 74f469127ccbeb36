// Decides how long a wait sleeps. MPI makes progress only while it is called, and has no descriptor to sleep on. So a
// wait for an offloaded call polls MPI between sleeps. A completion from the DPU ends a sleep early, and sleeps grow
// while MPI is idle.
//
// Wake-ups are most of the host's cost for a large call. But another rank may need a message from this rank before it
// starts the call, so sleeps stay in proportion to the call's own duration.
#pragma once

#include <time.h>

#include <algorithm>
#include <utility>

#include "../groups/calls.h"

namespace shim {

class Pacing {
 public:
  // For a wait that includes some of MPI's own requests.
  Pacing() = default;

  // For a wait that has only offloaded calls. `bytes` is the largest size. `record` is null unless there is exactly one
  // call.
  Pacing(size_t bytes, WaitRecord* record)
      : bytes_(bytes),
        record_(bytes >= kLargeBytes ? record : nullptr),
        longest_(std::clamp<Time>(Time(bytes / kBytesPerMicrosecond), 1ms, 10ms)),
        length_(longest_ / 4) {
    if (record_) first_ = std::min<Time>(Time(static_cast<int64_t>(kMargin * bytes * *record_)), kLongestFirst);
  }

  // The record only decreases. Otherwise a wait that overslept would make the next wait sleep longer.
  ~Pacing() {
    if (!record_ || !has_slept_) return;
    const double taken = std::chrono::duration<double, std::micro>(Clock::now() - began_).count() / bytes_;
    if (*record_ == 0 || taken < *record_) *record_ = taken;
  }

  // Sleeps unless `poll` returns true, or MPI is busy.
  template <class Poll>
  void poll_or_sleep(Poll poll) {
    const auto before = cpu_time();
    if (poll()) return;
    // Only CPU time shows whether MPI did any work. The threshold grows with the sleep, as caches go cold.
    if (cpu_time() - before > kBusy + length_ / 32) {
      first_ = 0us;
      length_ = kShortest;
      return;
    }
    sleep_until_completion(std::max(length_, std::exchange(first_, 0us)));
    has_slept_ = true;
    length_ = std::min(length_ * 2, longest_);
  }

 private:
  using Time = std::chrono::microseconds;
  using Clock = std::chrono::steady_clock;
  static constexpr Time kBusy = 50us, kShortest = 50us, kLongestFirst = 100ms;
  static constexpr size_t kBytesPerMicrosecond = 2000;
  // The time of a smaller call says little about a larger one's.
  static constexpr size_t kLargeBytes = 256 * 1024;
  static constexpr double kMargin = 1.5;

  static std::chrono::nanoseconds cpu_time() {
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
  }

  const size_t bytes_ = 0;
  WaitRecord* const record_ = nullptr;
  const Clock::time_point began_ = Clock::now();
  const Time longest_ = 1ms;
  Time length_ = kShortest, first_ = 0us;
  bool has_slept_ = false;
};

}  // namespace shim
