// The classes of calls on a communicator, and their blocking votes.
#pragma once

#include <map>

#include "choice.h"

namespace shim {

class Choices {
 public:
  Choice& of(MPI_Comm comm, Kind kind, Form form, int64_t bytes, Voting voting);
  // Null before the first call of that class.
  Choice* of_uneven(Kind kind, Form form) const { return uneven_[static_cast<int>(kind)][form == Form::kBlocking]; }

  // Call this after each blocking call that synchronises. Returns true if it is time to call `vote`.
  bool count_synchronising_call() { return --calls_until_vote_ == 0; }
  // Votes on the classes that are due. Collective and blocking.
  void vote(MPI_Comm comm);
  void stop_voting() { calls_until_vote_ = INT64_MAX; }
  // Calls Choice::test_votes on every class.
  bool test_votes();

 private:
  bool have_counted_alike(MPI_Comm comm) const;

  std::map<int, std::shared_ptr<Choice>> all_;
  Choice* uneven_[kKinds][2] = {};
  int64_t interval_ = 8, calls_until_vote_ = interval_;
};

// Collective and blocking. Returns whether any of the classes has had large calls since its last vote.
bool vote_blocking(MPI_Comm comm, const std::vector<Choice*>& choices);

}  // namespace shim
