// Chooses between MPI and the DPUs for one class of calls. Every rank must reach the same choice, so the policy uses
// only the votes, and only integers. Times are in nanoseconds.
//
// A class starts on MPI. If the DPUs are expected to save a quarter of its time inside MPI, a few calls go to them as a
// trial. The class moves if the trial saves an eighth, and moves back once the DPUs save almost nothing. Further trials
// of the other side cost about 0.5% of the class's time.
#pragma once

#include <algorithm>
#include <cstdint>

namespace shim {

// One call's time inside MPI's functions, and its time from start to completion. `pending` includes the compute between
// start and wait, so it shows whether offloading slows the compute down.
struct Times {
  static constexpr int64_t kUnknown = INT64_MAX;
  int64_t inside = 0, pending = 0;

  bool is_known() const { return inside != kUnknown; }
};

// A vote takes the maximum of each field over the ranks. A rank that has made only small calls sends the defaults.
struct Ballot {
  Times mpi, dpu;
  // The smallest time inside MPI, negated. What other ranks spend beyond that is imbalance, which a DPU cannot save.
  int64_t minus_least_inside = -INT64_MAX;
  // The mean size of a call.
  int64_t bytes = 0;
  // How many calls the program keeps pending before it has waited for them all.
  int64_t depth = 0;
  // The large calls since the last vote.
  int64_t calls = 0;
  // Whether the rank has lost its agent or its DPU.
  int64_t is_disconnected = false;
};
constexpr int kBallotFields = sizeof(Ballot) / sizeof(int64_t);

// An epoch is the calls between two votes. A vote costs about as much as moving 128 KiB, so classes of smaller calls
// have longer epochs.
class Epochs {
 public:
  // `bytes` is the size of the class's calls, or 0 if ranks cannot tell.
  explicit Epochs(int64_t bytes)
      : shortest_(bytes ? std::clamp<int64_t>((16 << 20) / bytes, 4, 32) : 8),
        longest_(bytes ? std::clamp<int64_t>((128 << 20) / bytes, 16, 1024) : 1024),
        share_(shortest_ == 4 ? 4 : 2) {}

  // The length of the epoch that starts after `calls` calls.
  int64_t length(int64_t calls) const { return std::clamp(calls / share_, shortest_, longest_); }

 private:
  int64_t shortest_, longest_, share_;
};

class Policy {
 public:
  // Calls are numbered from 0.
  bool goes_to_dpu(int64_t call) const { return (on_dpu_ && call < expiry_) != is_trying(call); }
  bool is_trying(int64_t call) const { return call < trial_end_; }
  bool has_measured() const { return has_measured_; }

  // The vote was taken after `calls` calls, and applies from call number `first`.
  void count(const Ballot& vote, int64_t calls, int64_t first) {
    expiry_ = 4 * first + kShortestExpiry;
    if (vote.is_disconnected) return void(*this = {});
    if (is_trying(calls)) return;
    if (vote.calls == 0 || !vote.mpi.is_known()) return void(on_dpu_ = false);
    has_measured_ = true;
    budget_ = std::min(budget_ + vote.calls * ((on_dpu_ ? vote.dpu : vote.mpi).pending / kTrialShare), kMostBudget);
    if (vote.dpu.is_known() && dpu_is_better(vote) != on_dpu_) return void(on_dpu_ = !on_dpu_);

    // The trial must cover two whole batches, even if it starts in the middle of one.
    const int64_t length = std::max<int64_t>(kShortestTrial, 3 * vote.depth - 1);
    const int64_t setup = vote.dpu.is_known() ? 0 : kSetup;
    const int64_t gain = on_dpu_ ? std::max(vote.dpu.pending - vote.mpi.pending, vote.dpu.inside - vote.mpi.inside)
                                 : expected_gain(vote);
    // A trial has a minimum cost even in a near tie, or most calls would be trials.
    const int64_t cost = length * std::max(-gain, vote.mpi.pending / 8) + setup;
    // One bad measurement must not be final, so a class on the DPUs always qualifies for a trial of MPI.
    const bool is_promising = on_dpu_ || (gain > vote.mpi.inside / 4 && gain > setup / calls);
    if (on_dpu_ && has_stopped_overlapping(vote)) next_free_trial_ = 0;
    if (budget_ >= cost) {
      budget_ -= cost;
    } else if (!is_promising || calls < next_free_trial_) {
      return;
    }
    next_free_trial_ = kFreeTrialSpacing * (first + length);
    trial_end_ = first + length;
    most_compute_ = 0;
  }

 private:
  // Trials may cost 1 / kTrialShare of the class's time.
  static constexpr int64_t kTrialShare = 200;
  static constexpr int64_t kMostBudget = int64_t{1} << 60;
  static constexpr int64_t kShortestTrial = 3, kFreeTrialSpacing = 8;
  // Blocking votes stop if the program makes no more synchronising calls. The choice then expires, and MPI is used.
  static constexpr int64_t kShortestExpiry = 2048;
  // Estimates of the time to form a group, of a call's latency, and of the host's time to start and end a call.
  static constexpr int64_t kSetup = 3'000'000, kLatency = 200'000, kHostTime = 50'000;
  static constexpr int64_t kNanosecondsPerByte = 1;

  // `pending` measures the whole step, but varies with the compute. `inside` is steadier, but misses MPI's work in
  // other calls and in the kernel. So both count. A clear win moves a class to the DPUs, and a tie moves it back.
  bool dpu_is_better(const Ballot& vote) const {
    const int64_t pending_gain = vote.mpi.pending - vote.dpu.pending;
    const int64_t mean_gain = (pending_gain + vote.mpi.inside - vote.dpu.inside) / 2;
    if (on_dpu_) return mean_gain > vote.mpi.inside / 32 && pending_gain > -vote.mpi.pending / 64;
    return mean_gain > vote.mpi.inside / 8 && pending_gain > 0;
  }

  // If the program now computes less, MPI's last `pending` still includes the old compute, and makes MPI look too slow.
  bool has_stopped_overlapping(const Ballot& vote) {
    const int64_t compute = vote.dpu.pending - vote.dpu.inside;
    most_compute_ = std::max(most_compute_, compute);
    return compute < most_compute_ / 2 && vote.dpu.inside > vote.mpi.inside;
  }

  static int64_t expected_gain(const Ballot& vote) {
    const int64_t on_dpu = vote.dpu.is_known() ? vote.dpu.pending : kLatency + vote.bytes * kNanosecondsPerByte;
    const int64_t compute = vote.mpi.pending - vote.mpi.inside;
    return -vote.minus_least_inside - kHostTime - std::max<int64_t>(on_dpu - compute, 0);
  }

  bool on_dpu_ = false, has_measured_ = false;
  // Calls before `trial_end_` go to the side that is not the current choice.
  int64_t trial_end_ = 0, expiry_ = 0, next_free_trial_ = 0, budget_ = 0;
  // The most compute that has overlapped a call on the DPUs since the last trial.
  int64_t most_compute_ = 0;
};

}  // namespace shim
