// The round that opens every collective: Bruck's allgather between the engines, in ceil(log2 n) steps. Its pattern
// depends on nothing in the call, so engines that disagree about the call still complete it, and all learn that they
// do.
#pragma once

#include <algorithm>
#include <map>

#include "frames.h"

namespace offramp::plane {

class Agreement {
 public:
  // What an engine brings. The flags end up set on all engines if they are on any.
  struct Terms {
    std::string signature;
    bool mismatched = false, unreserved = false;
    std::vector<std::string> parts;
  };

  // Sends a step to the engine that many places before this one.
  using Send = std::function<void(size_t distance, Round& round)>;

  explicit Agreement(size_t engines) : engines_(engines) {}

  // `own` has this engine's one part.
  void Open(Terms own) { terms_ = std::move(own); }

  // A peer may be steps ahead.
  void Receive(const Round& round) {
    arrived_[round.step] = {
        std::string(round.signature), round.mismatched, round.unreserved, {round.parts.begin(), round.parts.end()}};
  }

  // Takes the steps that it can. Returns whether all are done, which it does once.
  bool Advance(const Send& send) {
    if (!underway()) return false;
    for (; distance() < engines_; step_++, sent_ = false) {
      if (!std::exchange(sent_, true)) SendStep(send);
      const auto arrival = arrived_.extract(step_);
      if (!arrival) return false;
      Terms& theirs = arrival.mapped();
      terms_.mismatched |= theirs.mismatched || theirs.signature != terms_.signature;
      terms_.unreserved |= theirs.unreserved;
      theirs.parts.resize(width());
      std::move(theirs.parts.begin(), theirs.parts.end(), std::back_inserter(terms_.parts));
    }
    return closed_ = true;
  }

  bool underway() const { return !terms_.parts.empty() && !closed_; }
  // How many places after this one the engine is that it waits for.
  size_t distance() const { return size_t{1} << step_; }

  // Once it is done, the parts are this engine's and then those of the engines after it, round the circle.
  const Terms& terms() const { return terms_; }

 private:
  // How many parts cross in this step.
  size_t width() const { return std::min(distance(), engines_ - distance()); }

  void SendStep(const Send& send) const {
    Round round{0, step_, terms_.signature, terms_.mismatched, false, terms_.unreserved, {}};
    const auto end = terms_.parts.begin() + width();
    const bool any = std::any_of(terms_.parts.begin(), end, [](const std::string& part) { return !part.empty(); });
    if (any && !terms_.mismatched) round.parts.assign(terms_.parts.begin(), end);
    send(distance(), round);
  }

  const size_t engines_;
  uint64_t step_ = 0;
  bool sent_ = false, closed_ = false;
  Terms terms_;
  std::map<uint64_t, Terms> arrived_;
};

}  // namespace offramp::plane
