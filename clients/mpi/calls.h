// Requests to the agent, in the order in which the program made them. Nothing here calls MPI.
#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <functional>
#include <memory>

#include "shim.h"

namespace shim {

using namespace std::chrono_literals;

struct Call;

// Left once nothing refers to it: no communicator, and no call.
struct Group {
  explicit Group(offramp_group* handle) : handle(handle) {}
  ~Group() { offramp_leave(handle); }

  offramp_group* const handle;
  std::atomic<bool> failed = false;
  int in_flight = 0;
  std::deque<std::shared_ptr<Call>> backlog;
};

struct Call {
  // Null for a join.
  std::shared_ptr<Group> group;
  std::function<Outcome(offramp_request**)> start;

  std::atomic<bool> done = false;
  Outcome outcome;
  // By a join or a split.
  std::shared_ptr<Group> made;
};

// Never waits. The call starts in its turn, whatever the program does next.
std::shared_ptr<Call> submit(std::shared_ptr<Group> group, std::function<Outcome(offramp_request**)> start);
// Takes what the agent has sent, and marks calls as done.
void advance();
// Sleeps until the agent sends something, for `longest` at most.
void doze(std::chrono::microseconds longest);
// Whether the call is done by then.
bool await(const Call& call, std::chrono::milliseconds longest = std::chrono::hours(24 * 365));
// Withdraws a join, if it is still pending.
void cancel(const Call& call);

}  // namespace shim
