// Whether the calls of one class go to MPI or to the DPUs. A class is a collective, in one form and range of sizes, on
// one communicator. Its ranks count its calls alike, vote after the same ones, and apply each vote from the same one.
// No vote makes a rank wait for another that its call would not have waited for.
#pragma once

#include <deque>
#include <vector>

#include "../groups/calls.h"
#include "../report.h"
#include "meter.h"

namespace shim {

enum class Voting {
  // At the end of a later blocking call that synchronises: one of the class's own, or else see Choices.
  kBlocking,
  // Beside a non-blocking call, and it holds from a few calls later. A rank that gets there first goes on regardless,
  // and its calls take their turns at the DPUs once it knows: see Turn.
  kNonblocking,
  // Beside a start of a persistent request. The program has completed that by the time that the vote holds.
  kPersistent,
};

// Where a call goes.
struct Target {
  // If `verdict` is set, this is only a guess, and the verdict will tell whether the other ranks have offered the call.
  bool on_dpu = true;
  std::shared_ptr<Decision> decision = nullptr;
};

class Choice : public std::enable_shared_from_this<Choice> {
 public:
  // `bytes` is the size of the class's smallest call, or 0 if ranks cannot tell. Collective if it is persistent.
  Choice(MPI_Comm comm, Voting voting, int64_t bytes);

  // Of the next call.
  Target next_target();
  // After each call that MPI has not rejected.
  void count_call();
  int64_t calls() const { return calls_; }
  // Whether it waits for a blocking vote.
  bool is_due() const { return is_due_; }
  // Why this rank leaves a call with that turn to MPI, if it does.
  std::optional<Reason> refusal_of(const Target& target, int64_t bytes) const;
  Voting voting() const { return voting_; }

  // While the class is with MPI, most calls go there without a look at their size or the clock. This plans the next of
  // them, after a call that has had one.
  void plan_untimed_calls(bool was_large);
  bool is_next_untimed() const { return untimed_ > 0; }
  int count_untimed(int code) {
    if (code == MPI_SUCCESS) untimed_--, calls_++;
    return code;
  }

  // Counts the votes that are in and due, and gives their verdicts. It may run inside any call of MPI's.
  void poll();
  Ballot ballot();
  void count_blocking_vote(const Ballot& vote);
  // From now on, if its votes are blocking.
  void keep_with_mpi();

  // Never waits. Returns true once no vote is under way.
  bool test_votes();
  static bool test_all_votes();
  static bool any_has_undecided_calls();
  // Once a persistent request's has settled.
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
  // Of a persistent request.
  Ballot persistent_ballot_;
  MPI_Request persistent_vote_ = MPI_REQUEST_NULL;

  // Guards the rest. Not a mutex, as MPI may call us back while this thread has it.
  std::atomic<bool> is_locked_ = false;
  Policy policy_;
  // The first `counted_` have been counted, but may still have a request. Those with none are in.
  std::deque<Vote> votes_;
  size_t counted_ = 0;
  // The call that is to get the next turn, and those that wait for a verdict.
  int64_t next_call_ = 0;
  std::deque<std::pair<int64_t, std::shared_ptr<Decision>>> undecided_;
};

}  // namespace shim
