#include "choices.h"

#include <algorithm>
#include <vector>

#include "../hash.h"

namespace shim {
namespace {

// The interval between votes, in synchronising calls. It doubles each time that a vote finds no large calls.
constexpr int64_t kShortestInterval = 2, kLongestInterval = 1024;

}  // namespace

Choice& Choices::of(MPI_Comm comm, Kind kind, Form form, int64_t bytes, Voting voting) {
  const bool blocks = form == Form::kBlocking;
  const int size_class = is_uneven(kind) ? 0 : 63 - __builtin_clzll(bytes);
  auto& choice = all_[(size_class * kKinds + static_cast<int>(kind)) * 2 + blocks];
  if (choice) return *choice;
  choice = std::make_shared<Choice>(comm, voting, is_uneven(kind) ? 0 : int64_t{1} << size_class);
  if (is_uneven(kind)) uneven_[static_cast<int>(kind)][blocks] = choice.get();
  return *choice;
}

// Ranks can count differently. In practice MPI lets a rank skip a gatherv to which it adds nothing, or receive a
// broadcast into a larger buffer.
bool Choices::have_counted_alike(MPI_Comm comm) const {
  uint64_t digest = 0;
  for (const auto& [key, choice] : all_) digest = hash(hash(digest, key), choice->calls());
  int64_t extremes[] = {static_cast<int64_t>(digest >> 1), -static_cast<int64_t>(digest >> 1)};
  const int code = real.Allreduce(MPI_IN_PLACE, extremes, 2, MPI_INT64_T, MPI_MAX, comm);
  return code == MPI_SUCCESS && extremes[0] == -extremes[1];
}

void Choices::vote(MPI_Comm comm) {
  const bool are_alike = have_counted_alike(comm);
  std::vector<Choice*> due;
  for (const auto& [key, choice] : all_) {
    if (choice->voting() != Voting::kBlocking) continue;
    if (!are_alike) choice->keep_with_mpi();
    if (choice->is_due()) due.push_back(choice.get());
  }
  if (!are_alike) return stop_voting();
  const bool has_large_calls = !due.empty() && vote_blocking(comm, due);
  calls_until_vote_ = interval_ = has_large_calls ? kShortestInterval : std::min(2 * interval_, kLongestInterval);
}

bool Choices::test_votes() {
  bool all = true;
  for (const auto& [key, choice] : all_) all &= choice->test_votes();
  return all;
}

bool vote_blocking(MPI_Comm comm, const std::vector<Choice*>& choices) {
  std::vector<Ballot> ballots;
  for (Choice* choice : choices) ballots.push_back(choice->ballot());
  if (real.Allreduce(MPI_IN_PLACE, ballots.data(), ballots.size() * kBallotFields, MPI_INT64_T, MPI_MAX, comm))
    return false;
  for (size_t i = 0; i < choices.size(); i++) choices[i]->count_blocking_vote(ballots[i]);
  return std::any_of(ballots.begin(), ballots.end(), [](const Ballot& vote) { return vote.calls > 0; });
}

}  // namespace shim
