// Chooses whether one class of calls goes to MPI or to the DPUs. A class is one collective on one communicator,
// blocking or not, with sizes between two powers of two. Uneven calls have one class for all sizes, and each persistent
// request is its own class.
//
// All ranks count the calls of a class, vote after the same calls, and apply the result from the same call. A vote
// never makes a rank wait for a rank that the call itself would not have waited for.
#pragma once

#include <deque>
#include <vector>

#include "../groups/calls.h"
#include "../report.h"
#include "meter.h"

namespace shim {

enum class Voting {
  // The vote is a blocking allreduce after a call that has synchronised the ranks anyway. That is either a call of this
  // class, or another call on the communicator: see Choices.
  kBlocking,
  // The vote is a non-blocking allreduce, whose result applies from a few calls later. A rank that reaches that call
  // early does not wait. Its calls get their sequence numbers once the result arrives: see Target.
  kNonblocking,
  // The vote starts together with a persistent request. Its result applies from a later start, and by then every rank
  // has sent its ballot.
  kPersistent,
};

// Where a call goes.
struct Target {
  // If `decision` is set, `on_dpu` is only a guess. The decision will tell whether the other ranks offloaded the call.
  bool on_dpu = true;
  std::shared_ptr<Decision> decision = nullptr;
};

class Choice : public std::enable_shared_from_this<Choice> {
 public:
  // `bytes` is the size of the class's smallest call, or 0 if ranks cannot tell. Collective if it is persistent.
  Choice(MPI_Comm comm, Voting voting, int64_t bytes);

  Target next_target();
  // Call this after each call that MPI has not rejected.
  void count_call();
  int64_t calls() const { return calls_; }
  // Whether the class is waiting for a blocking vote.
  bool is_due() const { return is_due_; }
  // Why this rank leaves the call to MPI, or nothing if it offloads the call.
  std::optional<Reason> refusal_of(const Target& target, int64_t bytes) const;
  Voting voting() const { return voting_; }

  // While the class is on MPI, most calls skip the size check and the clock. After a call that was checked, this sets
  // how many of the next calls skip them.
  void plan_untimed_calls(bool was_large);
  bool is_next_untimed() const { return untimed_ > 0; }
  int count_untimed(int code) {
    if (code == MPI_SUCCESS) untimed_--, calls_++;
    return code;
  }

  // Counts the votes that are complete and due, and sets their decisions. It may run inside any MPI call.
  void poll();
  Ballot ballot();
  void count_blocking_vote(const Ballot& vote);
  // Keeps the class on MPI from now on. Only for a class with blocking votes.
  void keep_with_mpi();

  // Returns true once no vote is in progress. Never waits.
  bool test_votes();
  static bool test_all_votes();
  static bool any_has_undecided_calls();
  // Frees a persistent class's vote request, once `test_votes` has returned true.
  void free_vote();

  const std::shared_ptr<Meter> meter = std::make_shared<Meter>();

 private:
  struct Vote {
    int64_t calls, first;
    Ballot ballot;
    MPI_Request request = MPI_REQUEST_NULL;
  };
  class Lock;

  bool is_undecided() const { return counted_ < votes_.size() && votes_[counted_].first <= calls_; }
  void start_vote(int64_t first);
  void count_votes();
  void complete_votes();

  const MPI_Comm comm_;
  const Voting voting_;
  const Epochs epochs_;
  int64_t calls_ = 0, next_vote_ = epochs_.length(0), untimed_ = 0;
  bool has_measured_ = false, is_due_ = false;
  // Only for Voting::kPersistent.
  Ballot persistent_ballot_;
  MPI_Request persistent_vote_ = MPI_REQUEST_NULL;

  // Guards the members below. It is not a mutex, because MPI may call the shim back while this thread holds it.
  std::atomic<bool> is_locked_ = false;
  Policy policy_;
  // A vote with a null request is complete. The first `counted_` votes have been counted, but may still hold a request.
  std::deque<Vote> votes_;
  size_t counted_ = 0;
  // The number of the latest call to ask for a target, and the calls that wait for a decision.
  int64_t next_call_ = 0;
  std::deque<std::pair<int64_t, std::shared_ptr<Decision>>> undecided_;
};

}  // namespace shim
