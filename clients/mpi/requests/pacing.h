// MPI moves its own messages only while it is called, and has no descriptor to sleep on. So a wait for an offloaded
// call polls MPI between sleeps, which the DPU's answer cuts short, and which lengthen while MPI finds nothing to do.
//
// Waking is most of what a large call costs the host. But the call may be held up by a rank that needs a message from
// this one, so sleeps stay in proportion to the time that the call takes anyway.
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

  // For offloaded calls only, the largest of `bytes`. `record` is that of their kind if there is just one, or null.
  Pacing(size_t bytes, WaitRecord* record)
      : bytes_(bytes),
        record_(bytes >= kLargeBytes ? record : nullptr),
        longest_(std::clamp<Time>(Time(bytes / kBytesPerMicrosecond), 1ms, 10ms)),
        length_(longest_ / 4) {
    if (record_) first_ = std::min<Time>(Time(static_cast<int64_t>(kMargin * bytes * *record_)), kLongestFirst);
  }

  // The record only falls. Else a wait that its own sleep had prolonged would prolong the next.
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
    // Only the time that it took tells whether MPI did any work. Caches go cold in a long sleep.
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
