// Tracks which of a rank's compute time is still free to overlap with communication. No stretch is used twice.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace shim::profile {

// Times are on the compute clock, which stops inside MPI. Each request, as it completes, takes the earliest free time
// after its start. That order gives the most overlap.
class FreeCompute {
 public:
  // Returns how much of `wanted` fits between `from` and `now`.
  int64_t take(int64_t from, int64_t now, int64_t wanted) {
    if (from == now) return 0;
    extend(now);
    auto at = free_.end();
    while (at != free_.begin() && at[-1].to > from) --at;
    int64_t left = wanted;
    while (at != free_.end() && left > 0) {
      const Stretch whole = *at;
      const int64_t first = std::max(whole.from, from), last = std::min(whole.to, first + left);
      left -= last - first;
      if (first > whole.from) {
        at++->to = first;
        if (last < whole.to) at = free_.insert(at, {last, whole.to});
      } else if (last < whole.to) {
        at->from = last;
      } else {
        at = free_.erase(at);
      }
    }
    return wanted - left;
  }

 private:
  struct Stretch {
    int64_t from, to;
  };
  static constexpr size_t kMaxStretches = 128;

  void extend(int64_t now) {
    if (free_.size() >= kMaxStretches) {
      // Merge the older half into the first stretch. That can lower later estimates, but never raises them.
      const auto half = free_.begin() + kMaxStretches / 2;
      for (auto at = free_.begin() + 1; at != half; ++at) free_[0].to += at->to - at->from;
      free_.erase(free_.begin() + 1, half);
    }
    if (!free_.empty() && free_.back().to == end_) {
      free_.back().to = now;
    } else if (now > end_) {
      free_.push_back({end_, now});
    }
    end_ = now;
  }

  std::vector<Stretch> free_;
  int64_t end_ = 0;
};

}  // namespace shim::profile
