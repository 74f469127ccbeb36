// A call that a rank refuses costs more than if it had gone straight to MPI, and programs repeat their calls. So after
// a run of refusals, the next calls are not offered to the DPUs. Every rank sees the same refusals, and so skips alike.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

namespace shim {

// For one kind of collective in one group.
template <class Call>
class Backoff {
 public:
  // False while the outcomes that settle the next call are not in.
  bool is_known() const {
    const auto is_done = [](const auto& call) { return call->done.load(); };
    const auto has_run = [](const auto& call) { return call->done && !call->outcome.is_for_mpi(); };
    return offered_.size() < kRun || std::any_of(offered_.begin(), offered_.end(), has_run) ||
           std::all_of(offered_.begin(), offered_.end(), is_done);
  }

  // Once it is known.
  bool skips_next() {
    if (offered_.size() == kRun) {
      const auto is_refused = [](const auto& call) { return call->done && call->outcome.is_for_mpi(); };
      const bool refused = std::all_of(offered_.begin(), offered_.end(), is_refused);
      skips_ = pause_ = refused ? std::clamp(4 * pause_, kShortestPause, kLongestPause) : 0;
      offered_.clear();
    }
    return skips_ > 0;
  }

  // Gives `call` its turn, and returns whether it is to be offered.
  bool admit(const std::shared_ptr<Call>& call) {
    if (skips_next()) return skips_--, false;
    offered_.push_back(call);
    return true;
  }

 private:
  static constexpr size_t kRun = 4;
  // Pauses grow without real limit, as an agent keeps only so many refusals for the other ranks to reach.
  static constexpr int64_t kShortestPause = 16, kLongestPause = int64_t{1} << 60;

  std::vector<std::shared_ptr<Call>> offered_;
  int64_t pause_ = 0, skips_ = 0;
};

}  // namespace shim
