// Submits calls to libofframp in program order, and collects their completions. Nothing here calls MPI.
#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <functional>
#include <memory>

#include "../kinds.h"
#include "../shim.h"
#include "backoff.h"

namespace shim {

using namespace std::chrono_literals;

struct Call;

// The shortest wait so far for one kind of call, in microseconds per byte. 0 before the first.
using WaitRecord = std::atomic<double>;

using Start = std::function<Outcome(offramp_group*, offramp_request**)>;

// The rank leaves the group once no communicator or call refers to it.
struct Group {
  ~Group() { offramp_leave(handle); }

  // Asks the agent for the group. It runs once, for the first call that needs the group.
  Start formation;
  // Null until the group has formed.
  offramp_group* handle = nullptr;
  // If the group could not form, this is the outcome of each of its calls.
  Outcome failure;
  // Set after `failure` if the agents refused the group. Every rank gets the same refusal.
  std::atomic<bool> is_refused = false;
  // `window` runs from the oldest unfinished call to the latest started call. `backlog` has the calls not yet started.
  std::deque<std::shared_ptr<Call>> window, backlog;
  // Indexed by Kind.
  Backoff<Call> backoffs[kKinds];
  WaitRecord wait_records[kKinds] = {};
};

// Whether a call takes a sequence number in its group, for a call that is submitted before its vote is complete.
class Decision {
 public:
  // Only the first call has an effect.
  void set(bool takes_number);
  bool is_set() const { return state_ != kNone; }
  bool takes_number() const { return state_ == kTakesNumber; }

 private:
  enum State { kNone, kTakesNumber, kTakesNoNumber };
  friend std::shared_ptr<Call> submit(std::shared_ptr<Group>, Kind, Start, std::shared_ptr<Decision>);

  std::atomic<State> state_ = kNone;
  // The group whose backlog waits for this decision.
  std::shared_ptr<Group> group_;
};

struct Call {
  std::shared_ptr<Group> group;
  Start start;
  // If not null, this call and later ones wait for it. A call that takes no sequence number ends as if it was refused.
  std::shared_ptr<Decision> decision;
  // Points into `group`. Null if this is the request that forms the group.
  Backoff<Call>* backoff = nullptr;

  std::atomic<bool> done = false;
  Outcome outcome;
};

// Starts a detached thread that blocks all signals.
void start_thread(std::function<void()> work);
// Never waits. The call starts after the group's earlier calls, whatever the program does next.
std::shared_ptr<Call> submit(std::shared_ptr<Group> group, Kind kind, Start start,
                             std::shared_ptr<Decision> decision = nullptr);
// Starts forming the group now. The group's calls wait until it has formed.
std::shared_ptr<Call> start_formation(std::shared_ptr<Group> group, Start start);
// Whether the backoff is certain to skip the next call.
bool would_skip(Group& group, Kind kind);
// If the backoff skips the next call, counts that call and returns true. This is cheaper than `submit`.
bool skip(Group& group, Kind kind);
// Collects the completions that have arrived, and marks their calls as done.
void advance();
// Sleeps until there is a completion that this thread has not seen, or for `longest`, which must be under a second.
void sleep_until_completion(std::chrono::microseconds longest);
// Waits until every call has started, or for `longest`.
void await_backlog(std::chrono::milliseconds longest);
// Waits for at most `longest`, and returns whether the call is done.
bool await(const Call& call, std::chrono::milliseconds longest = std::chrono::hours(24 * 365));

}  // namespace shim
