// The round that starts every collective: the engines compare the call's signature with Bruck's allgather, in ceil(log2
// n) steps. The pattern does not depend on the call, so engines that disagree still complete the round, and all of them
// learn of the mismatch instead of hanging.
#pragma once

#include <algorithm>
#include <map>

#include "frames.h"

namespace offramp::plane {

class Agreement {
 public:
  // What an engine knows so far. A flag that is set on any engine ends up set on all. A part is one engine's payload.
  struct State {
    std::string signature;
    bool mismatched = false, unreserved = false;
    std::vector<std::string> parts;
  };

  // Sends a step to the engine that many places before this one.
  using Send = std::function<void(size_t distance, Round& round)>;

  explicit Agreement(size_t engines) : engines_(engines) {}

  // `own.parts` must hold exactly this engine's part.
  void Begin(State own) { state_ = std::move(own); }

  // Stores a peer's step, which may arrive early.
  void Receive(const Round& round) {
    arrived_[round.step] = {
        std::string(round.signature), round.mismatched, round.unreserved, {round.parts.begin(), round.parts.end()}};
  }

  // Runs as many steps as possible. Returns true exactly once, when the last step is done.
  bool Advance(const Send& send) {
    if (!underway()) return false;
    for (; distance() < engines_; step_++, sent_ = false) {
      if (!std::exchange(sent_, true)) SendStep(send);
      const auto arrival = arrived_.extract(step_);
      if (!arrival) return false;
      State& theirs = arrival.mapped();
      state_.mismatched |= theirs.mismatched || theirs.signature != state_.signature;
      state_.unreserved |= theirs.unreserved;
      theirs.parts.resize(width());
      std::move(theirs.parts.begin(), theirs.parts.end(), std::back_inserter(state_.parts));
    }
    return done_ = true;
  }

  bool underway() const { return !state_.parts.empty() && !done_; }
  // The current step waits for the engine this many places after this one.
  size_t distance() const { return size_t{1} << step_; }

  // After the round, `parts` starts with this engine's part, and continues with the following engines' in ring order.
  const State& state() const { return state_; }

 private:
  // How many parts cross in this step.
  size_t width() const { return std::min(distance(), engines_ - distance()); }

  void SendStep(const Send& send) const {
    Round round{0, step_, state_.signature, state_.mismatched, false, state_.unreserved, {}};
    const auto end = state_.parts.begin() + width();
    const bool any = std::any_of(state_.parts.begin(), end, [](const std::string& part) { return !part.empty(); });
    if (any && !state_.mismatched) round.parts.assign(state_.parts.begin(), end);
    send(distance(), round);
  }

  const size_t engines_;
  uint64_t step_ = 0;
  bool sent_ = false, done_ = false;
  State state_;
  std::map<uint64_t, State> arrived_;
};

}  // namespace offramp::plane
