// Requests to the library, in the order in which the program made them. Nothing here calls MPI.
#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <functional>
#include <memory>

#include "backoff.h"
#include "shim.h"

namespace shim {

using namespace std::chrono_literals;

// The collectives that are offloaded.
enum class Kind { kAllreduce, kReduce, kBcast, kAllgather, kAlltoall, kAlltoallv, kReduceScatter };
constexpr int kKinds = static_cast<int>(Kind::kReduceScatter) + 1;

struct Call;

// The shortest wait so far for one kind of call, in microseconds per byte. 0 before the first.
using WaitRecord = std::atomic<double>;

// Left once nothing refers to it: no communicator, and no call.
struct Group {
  explicit Group(offramp_group* handle) : handle(handle) {}
  ~Group() { offramp_leave(handle); }

  offramp_group* const handle;
  std::atomic<bool> failed = false;
  // The oldest call that is not done and those started since, and the calls that have yet to start.
  std::deque<std::shared_ptr<Call>> window, backlog;
  // By kind.
  Backoff<Call> backoffs[kKinds];
  WaitRecord wait_records[kKinds] = {};
};

struct Call {
  // Null for a join.
  std::shared_ptr<Group> group;
  std::function<Outcome(offramp_request**)> start;
  // One of its group's.
  Backoff<Call>* backoff = nullptr;

  std::atomic<bool> done = false;
  Outcome outcome;
  // By a join.
  std::shared_ptr<Group> made;
};

// Detached, and deaf to the program's signals.
void start_thread(std::function<void()> work);
// Never waits. The call starts in its turn, whatever the program does next.
std::shared_ptr<Call> submit(std::shared_ptr<Group> group, Kind kind, std::function<Outcome(offramp_request**)> start);
// Starts at once.
std::shared_ptr<Call> submit_join(std::function<Outcome(offramp_request**)> start);
// Whether a call submitted now is sure not to be offered.
bool would_skip(Group& group, Kind kind);
// If so, this takes that call's turn, at less cost than `submit`.
bool skip(Group& group, Kind kind);
// Takes the answers that have come, and marks calls as done.
void advance();
// Sleeps until there is an answer that this thread has not seen, for `longest` at most, which is under a second.
void doze(std::chrono::microseconds longest);
// Whether the call is done by then.
bool await(const Call& call, std::chrono::milliseconds longest = std::chrono::hours(24 * 365));
// Withdraws a join, if it is still pending.
void cancel(const Call& call);

}  // namespace shim
