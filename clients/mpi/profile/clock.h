// Splits a rank's time into compute and time inside MPI. All times are in nanoseconds.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

namespace shim::profile {

// On x86 it reads the time-stamp counter, in less than half the time of clock_gettime.
class Clock {
 public:
  // Calibrates the counter over the time since construction, which should be a few milliseconds.
  void start() {
    const Reading second = read_both();
    rate_ = static_cast<double>(second.nanoseconds - origin_.nanoseconds) / (second.ticks - origin_.ticks);
    origin_ = second;
  }

  // Always 0 until it is started.
  int64_t now() const { return rate_ ? (ticks() - origin_.ticks) * rate_ : 0; }

 private:
  struct Reading {
    int64_t ticks, nanoseconds;
  };

  static int64_t nanoseconds() {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  }

  static int64_t ticks() {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return nanoseconds();
#endif
  }

  // Retries if the thread was descheduled between the two readings.
  static Reading read_both() {
    for (int tries = 1;; tries++) {
      const int64_t before = nanoseconds();
      const Reading reading{ticks(), nanoseconds()};
      if (reading.nanoseconds - before < 2000 || tries == 10) return reading;
    }
  }

  Reading origin_ = read_both();
  double rate_ = 0;
};

// A rank counts as computing while none of its threads is inside MPI. Reading the clock takes as long as a test or a
// probe that finds nothing. So when such polls come close together, most are counted but not timed.
class Timeline {
 public:
  Clock clock;

  int64_t computed() const { return computed_; }

  // Returns when the call began.
  int64_t enter() {
    const int64_t before = last_, now = advance();
    if (threads_inside_++ > 0) return now;
    const int untimed = std::exchange(polls_granted_, polls_to_skip_) - polls_to_skip_;
    const int64_t polled = std::min(now - before, untimed * poll_time_);
    const int64_t gap = now - before - polled;
    polled_ += polled;
    if (gap < kLeastCompute) return now - gap;
    computed_ += gap;
    return now;
  }

  // Returns when the call ended.
  int64_t leave() { return threads_inside_--, advance(); }

  bool skips_poll() { return polls_to_skip_ > 0 && (polls_to_skip_--, true); }
  void time_next_poll() { polls_granted_ -= std::exchange(polls_to_skip_, 0); }

  // Call this after a timed poll that found nothing.
  void note_empty_poll(int64_t start, int64_t end) {
    if (end - std::exchange(last_poll_, end) > kClosePolls) return;
    polls_granted_ = polls_to_skip_ = kPollsSkipped;
    poll_time_ = end - start;
  }

  // The estimated time of the untimed polls, since it was last taken.
  int64_t take_polled() { return std::exchange(polled_, 0); }

 private:
  // A shorter gap between two calls is only loop and profiler overhead, and counts as part of the second call.
  static constexpr int64_t kLeastCompute = 200;
  static constexpr int64_t kClosePolls = 3000;
  // A prime, so that the timed polls do not fall in step with the program's loop.
  static constexpr int kPollsSkipped = 251;

  // The counters of two cores may differ a little.
  int64_t advance() { return last_ = std::max(last_, clock.now()); }

  int64_t last_ = 0, computed_ = 0;
  int threads_inside_ = 0;
  // Their difference is the number of untimed polls since the last timed call.
  int polls_granted_ = 0, polls_to_skip_ = 0;
  int64_t poll_time_ = 0, last_poll_ = 0, polled_ = 0;
};

}  // namespace shim::profile
