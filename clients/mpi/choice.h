// Whether the calls of one class go to MPI or to the DPUs. A class is a collective, in one form and range of sizes, on
// one communicator. Its ranks count its calls alike, vote after the same ones, and apply each vote from the same one.
// No vote makes a rank wait for another that its call would not have waited for.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "calls.h"
#include "meter.h"
#include "report.h"

namespace shim {

enum class Voting {
  // At the end of the communicator's next blocking call that synchronises.
  kBlocking,
  // Beside a non-blocking call, and it holds from a few calls later. A rank that gets there first goes on regardless,
  // and its calls take their turns at the DPUs once it knows: see Turn.
  kNonblocking,
  // Beside a start of a persistent request. The program has completed that by the time that the vote holds.
  kPersistent,
};

// Where a call goes.
struct Turn {
  // If `verdict` is set, this is only a guess, and the verdict will tell whether the other ranks have offered the call.
  bool on_dpu = true;
  std::shared_ptr<Verdict> verdict = nullptr;
};

class Choice : public std::enable_shared_from_this<Choice> {
 public:
  // `bytes` is the size of the class's smallest call, or 0 if ranks cannot tell. Collective if it is persistent.
  Choice(MPI_Comm comm, Voting voting, int64_t bytes);

  // Of the next call.
  Turn turn();
  // After each call that MPI has not rejected. Returns true if it now waits for a blocking vote.
  bool count_call();
  // Why this rank leaves a call with that turn to MPI, if it does.
  std::optional<Reason> refusal_of(const Turn& turn, int64_t bytes) const;
  Voting voting() const { return voting_; }

  // In a run of small calls, most are given to MPI without a look at their size.
  void note_small_call();
  bool passes_unseen() const { return unseen_ > 0; }
  int count_unseen(int code) {
    if (code == MPI_SUCCESS) unseen_--, calls_++;
    return code;
  }

  // Counts the votes that are in and due, and gives their verdicts. It may run inside any call of MPI's.
  void poll();
  Ballot ballot();
  void count_blocking_vote(const Ballot& vote);
  // Before the communicator or the persistent request is freed. It needs the other ranks to have made the same calls.
  void close();
  // Before MPI_Finalize.
  static void close_all();

  const std::shared_ptr<Meter> meter = std::make_shared<Meter>();

 private:
  struct Vote {
    int64_t calls, first;
    Ballot ballot;
    MPI_Request request = MPI_REQUEST_NULL;
    bool is_in = false;
  };
  class Lock;

  void start_vote(int64_t first);
  void count_votes();
  void await_votes();
  void retire_votes(size_t count);

  const MPI_Comm comm_;
  const Voting voting_;
  const Epochs epochs_;
  int64_t calls_ = 0, next_vote_ = epochs_.length(0), unseen_ = 0;
  bool has_measured_ = false;
  // Of a persistent request.
  Ballot persistent_ballot_;
  MPI_Request persistent_vote_ = MPI_REQUEST_NULL;

  // Guards the rest. Not a mutex, as MPI may call us back while this thread has it.
  std::atomic<bool> is_locked_ = false;
  Policy policy_;
  // The first `counted_` have been counted, but may still have a request.
  std::deque<Vote> votes_;
  size_t counted_ = 0;
  // The call that is to get the next turn, and those that wait for a verdict.
  int64_t next_call_ = 0;
  std::deque<std::pair<int64_t, std::shared_ptr<Verdict>>> undecided_;
};

// The classes of a communicator.
class Choices {
 public:
  ~Choices();

  Choice& of(MPI_Comm comm, Kind kind, Form form, int64_t bytes, Voting voting);
  // Null before its first call.
  Choice* of_uneven(Kind kind, Form form) const { return uneven_[static_cast<int>(kind)][form == Form::kBlocking]; }

  void count_call(Choice& choice);
  static bool any_is_due() { return due_count_.load(std::memory_order_relaxed) > 0; }
  bool is_due() const { return !due_.empty(); }
  // Collective and blocking, if any class waits for that.
  void vote(MPI_Comm comm);
  void close();

 private:
  static inline std::atomic<size_t> due_count_;
  std::map<int, std::shared_ptr<Choice>> all_;
  Choice* uneven_[kKinds][2] = {};
  std::vector<Choice*> due_;
};

}  // namespace shim
