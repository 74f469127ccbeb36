// Requests to the library, in the order in which the program made them. Nothing here calls MPI.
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

// Left once nothing refers to it: no communicator, and no call.
struct Group {
  ~Group() { offramp_leave(handle); }

  // Asks for the group. It runs once, when a call first needs that.
  Start formation;
  // Null until it has formed.
  offramp_group* handle = nullptr;
  // If it could not form, this is the outcome of each of its calls.
  Outcome failure;
  // Set after `failure`, if the agents have refused it. They tell every rank so.
  std::atomic<bool> is_refused = false;
  // The oldest call that is not done and those started since, and the calls that have yet to start.
  std::deque<std::shared_ptr<Call>> window, backlog;
  // By kind.
  Backoff<Call> backoffs[kKinds];
  WaitRecord wait_records[kKinds] = {};
};

// Whether a call takes a turn in its group, if that is not known when it is submitted.
class Decision {
 public:
  // Only the first counts.
  void set(bool takes_number);
  bool is_set() const { return state_ != kNone; }
  bool takes_number() const { return state_ == kTakesNumber; }

 private:
  enum State { kNone, kTakesNumber, kTakesNoNumber };
  friend std::shared_ptr<Call> submit(std::shared_ptr<Group>, Kind, Start, std::shared_ptr<Decision>);

  std::atomic<State> state_ = kNone;
  // Whose calls wait for it.
  std::shared_ptr<Group> group_;
};

struct Call {
  std::shared_ptr<Group> group;
  Start start;
  // If there is one, this call and those behind it wait for it. A call that takes no turn ends as a refused one does.
  std::shared_ptr<Decision> decision;
  // One of its group's. Null if this is the request that forms the group.
  Backoff<Call>* backoff = nullptr;

  std::atomic<bool> done = false;
  Outcome outcome;
};

// Detached, and deaf to the program's signals.
void start_thread(std::function<void()> work);
// Never waits. The call starts in its turn, whatever the program does next.
std::shared_ptr<Call> submit(std::shared_ptr<Group> group, Kind kind, Start start,
                             std::shared_ptr<Decision> decision = nullptr);
// Starts at once. The group's calls wait for it.
std::shared_ptr<Call> start_formation(std::shared_ptr<Group> group, Start start);
// Whether a call submitted now is sure not to be offered.
bool would_skip(Group& group, Kind kind);
// If so, this takes that call's turn, at less cost than `submit`.
bool skip(Group& group, Kind kind);
// Takes the answers that have come, and marks calls as done.
void advance();
// Sleeps until there is an answer that this thread has not seen, for `longest` at most, which is under a second.
void sleep_until_completion(std::chrono::microseconds longest);
// Until every call has started, or for `longest`.
void await_backlog(std::chrono::milliseconds longest);
// Whether the call is done by then.
bool await(const Call& call, std::chrono::milliseconds longest = std::chrono::hours(24 * 365));

}  // namespace shim
