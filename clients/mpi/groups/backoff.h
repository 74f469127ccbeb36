// A refused call costs more than a call that goes straight to MPI, and programs repeat their calls. So after several
// refusals in a row, the next calls skip the DPUs. Every rank sees the same refusals, and so skips the same calls.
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
  // False while the next call depends on outcomes that have not arrived.
  bool is_known() const {
    const auto is_done = [](const auto& call) { return call->done.load(); };
    const auto has_run = [](const auto& call) { return call->done && !call->outcome.is_for_mpi(); };
    return offered_.size() < kRun || std::any_of(offered_.begin(), offered_.end(), has_run) ||
           std::all_of(offered_.begin(), offered_.end(), is_done);
  }

  // Call this only once `is_known` is true.
  bool skips_next() {
    if (offered_.size() == kRun) {
      const auto is_refused = [](const auto& call) { return call->done && call->outcome.is_for_mpi(); };
      const bool refused = std::all_of(offered_.begin(), offered_.end(), is_refused);
      skips_ = pause_ = refused ? std::clamp(4 * pause_, kShortestPause, kLongestPause) : 0;
      offered_.clear();
    }
    return skips_ > 0;
  }

  // Counts `call`, and returns whether to send it to the DPUs.
  bool admit(const std::shared_ptr<Call>& call) {
    if (skips_next()) return skips_--, false;
    offered_.push_back(call);
    return true;
  }

 private:
  static constexpr size_t kRun = 4;
  // Pauses have no practical limit, because an agent remembers only a limited number of refusals for slower ranks.
  static constexpr int64_t kShortestPause = 16, kLongestPause = int64_t{1} << 60;

  std::vector<std::shared_ptr<Call>> offered_;
  int64_t pause_ = 0, skips_ = 0;
};

}  // namespace shim
