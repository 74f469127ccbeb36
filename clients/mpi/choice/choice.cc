#include "choice.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <set>
#include <thread>
#include <utility>

#include "../fallback/placeholder.h"
#include "../groups/world.h"

namespace shim {
namespace {

// How many calls go untimed between two timed calls. The period is prime, so that a program that cycles through a few
// sizes still has its large calls timed.
constexpr int64_t kFirstUntimed = 12, kMostUntimed = 126;
constexpr int64_t kMuchSmaller = 4;

// The classes that have a vote in progress. This set keeps them alive, as MPI may still write to their ballots.
struct Voters {
  std::mutex mutex;
  std::set<std::shared_ptr<Choice>> all;
};

void set_voting(Choice& choice, bool is_voting) {
  auto& voters = singleton<Voters>();
  std::lock_guard lock(voters.mutex);
  is_voting ? void(voters.all.insert(choice.shared_from_this())) : void(voters.all.erase(choice.shared_from_this()));
}

std::set<std::shared_ptr<Choice>> voters() {
  auto& voters = singleton<Voters>();
  std::lock_guard lock(voters.mutex);
  return voters.all;
}

bool is_complete(MPI_Request request) {
  int done = 0;
  real.Request_get_status(request, &done, MPI_STATUS_IGNORE);
  return done;
}

// MPICH does not allow a callback to make progress.
bool is_complete_in_callback(MPI_Request request) {
#if HAS_PROGRESS_CALLBACK && !defined(OPEN_MPI)
  return MPIX_Request_is_complete(request);
#else
  return is_complete(request);
#endif
}

}  // namespace

class Choice::Lock {
 public:
  explicit Lock(Choice& choice) : choice_(choice) {
    while (choice_.is_locked_.exchange(true)) std::this_thread::yield();
  }
  ~Lock() { choice_.is_locked_ = false; }

 private:
  Choice& choice_;
};

Choice::Choice(MPI_Comm comm, Voting voting, int64_t bytes) : comm_(comm), voting_(voting), epochs_(bytes) {
#if HAS_PERSISTENT_COLLECTIVES
  if (voting != Voting::kPersistent) return;
  real.Allreduce_init(MPI_IN_PLACE, &persistent_ballot_, kBallotFields, MPI_INT64_T, MPI_MAX, comm, MPI_INFO_NULL,
                      &persistent_vote_);
#endif
}

Target Choice::next_target() {
  Lock lock(*this);
  next_call_ = calls_;
  // Testing a vote also makes progress on it. A program whose calls are offloaded may never do that itself.
  do {
    complete_votes();
  } while (voting_ == Voting::kPersistent && is_undecided());
  has_measured_ = policy_.has_measured();
  Target target{policy_.goes_to_dpu(calls_)};
  if (is_undecided()) undecided_.emplace_back(calls_, target.decision = std::make_shared<Decision>());
  return target;
}

std::optional<Reason> Choice::refusal_of(const Target& target, int64_t bytes) const {
  if (!target.on_dpu) return is_small(bytes) ? kSmall : has_measured_ ? kNoGain : kUnmeasured;
  // MPI would send so few bytes eagerly, while on the DPUs this rank would have to wait for the others.
  if (bytes < settings.min_bytes / kMuchSmaller) return kSmall;
  return std::nullopt;
}

void Choice::poll() {
  if (is_locked_.exchange(true)) return;
  count_votes();
  is_locked_ = false;
}

void Choice::count_votes() {
  for (;; counted_++) {
    Vote* const vote = counted_ < votes_.size() ? &votes_[counted_] : nullptr;
    for (; !undecided_.empty() && (!vote || undecided_.front().first < vote->first); undecided_.pop_front()) {
      undecided_.front().second->set(policy_.goes_to_dpu(undecided_.front().first));
    }
    if (!vote || vote->first > next_call_) return;
    if (vote->request != MPI_REQUEST_NULL) {
      if (voting_ == Voting::kPersistent || !is_complete_in_callback(vote->request)) return;
    }
    policy_.count(vote->ballot, vote->calls, vote->first);
  }
}

// Must not be called from a callback of MPI's.
void Choice::complete_votes() {
  if (votes_.empty()) return;
  for (Vote& vote : votes_) {
    if (vote.request == MPI_REQUEST_NULL) continue;
    if (!is_complete(vote.request)) break;
    real.Wait(&vote.request, MPI_STATUS_IGNORE);
    vote.request = MPI_REQUEST_NULL;
    if (voting_ == Voting::kPersistent) vote.ballot = persistent_ballot_;
    if (&vote == &votes_.back()) set_voting(*this, false);
  }
  count_votes();
  for (; counted_ > 0 && votes_.front().request == MPI_REQUEST_NULL; counted_--) votes_.pop_front();
}

void Choice::count_call() {
  if (++calls_ < next_vote_) return;
  const int64_t length = epochs_.length(calls_);
  next_vote_ = calls_ + length;
  if (voting_ == Voting::kBlocking) return void(is_due_ = true);
  start_vote(calls_ + length / 2);
}

Ballot Choice::ballot() {
  Ballot own = meter->vote();
  advance();
  own.is_disconnected = !offramp_is_connected(world_group()->handle);
  return own;
}

void Choice::start_vote(int64_t first) {
  Lock lock(*this);
  set_voting(*this, true);
  Vote& vote = votes_.emplace_back(Vote{calls_, first, ballot()});
  if (voting_ == Voting::kPersistent) {
    persistent_ballot_ = vote.ballot;
    real.Start(&(vote.request = persistent_vote_));
  } else {
    real.Iallreduce(MPI_IN_PLACE, &vote.ballot, kBallotFields, MPI_INT64_T, MPI_MAX, comm_, &vote.request);
  }
}

void Choice::count_blocking_vote(const Ballot& vote) {
  policy_.count(vote, calls_, calls_);
  untimed_ = 0;
  is_due_ = false;
}

void Choice::keep_with_mpi() {
  policy_ = {};
  next_vote_ = INT64_MAX;
  is_due_ = false;
}

void Choice::plan_untimed_calls(bool was_large) {
  if (was_large ? !meter->has_enough_mpi_samples() : meter->has_calls_since_vote()) return;
  Lock lock(*this);
  if (policy_.goes_to_dpu(calls_) || policy_.is_trying(calls_)) return;
  const int64_t next_event = votes_.empty() ? next_vote_ - 1 : std::min(votes_.front().first, next_vote_ - 1);
  const int64_t most = was_large ? kMostUntimed : calls_ < kMostUntimed ? kFirstUntimed : kMostUntimed;
  untimed_ = std::clamp<int64_t>(next_event - calls_, 0, most);
  if (was_large) meter->count_untimed(untimed_);
}

bool Choice::test_votes() {
  Lock lock(*this);
  complete_votes();
  return votes_.empty() || votes_.back().request == MPI_REQUEST_NULL;
}

bool Choice::test_all_votes() {
  bool all = true;
  for (const auto& choice : voters()) all &= choice->test_votes();
  return all;
}

bool Choice::any_has_undecided_calls() {
  const auto all = voters();
  return std::any_of(all.begin(), all.end(), [](const auto& choice) {
    Lock lock(*choice);
    return !choice->undecided_.empty();
  });
}

void Choice::free_vote() { free_persistent(&persistent_vote_); }

}  // namespace shim
