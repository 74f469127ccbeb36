#include "choice.h"

#include <set>
#include <thread>
#include <utility>

#include "persistent.h"
#include "progress.h"
#include "requests.h"
#include "world.h"

namespace shim {
namespace {

// One less than a prime, so that no short cycle of sizes hides its large calls.
constexpr int64_t kUnseenCalls = 12;
constexpr int64_t kMuchSmaller = 8;
// For votes that no call waits for, as a careless program may leave a collective unmatched.
constexpr auto kLongestClose = 1s;

// Those with a vote under way.
struct Voters {
  std::mutex mutex;
  std::set<std::shared_ptr<Choice>> all;
};

void set_voting(Choice& choice, bool is_voting) {
  auto& voters = lasting<Voters>();
  std::lock_guard lock(voters.mutex);
  is_voting ? void(voters.all.insert(choice.shared_from_this())) : void(voters.all.erase(choice.shared_from_this()));
}

bool is_complete(MPI_Request request) {
  int done = 0;
  real.Request_get_status(request, &done, MPI_STATUS_IGNORE);
  return done;
}

// MPICH forbids its callbacks to make progress.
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

Turn Choice::turn() {
  Lock lock(*this);
  next_call_ = calls_;
  // Each look moves the vote on, which a program whose calls are offloaded may not.
  if (counted_ < votes_.size()) {
    Vote& vote = votes_[counted_];
    if (voting_ == Voting::kPersistent && vote.first <= calls_) wait(&vote.request, MPI_STATUS_IGNORE);
    vote.is_in = vote.is_in || is_complete(vote.request);
    if (vote.is_in && voting_ == Voting::kPersistent) vote.ballot = persistent_ballot_;
    count_votes();
  }
  retire_votes(counted_);
  has_measured_ = policy_.has_measured();
  Turn turn{policy_.goes_to_dpu(calls_)};
  if (!votes_.empty() && votes_.front().first <= calls_) {
    undecided_.emplace_back(calls_, turn.verdict = std::make_shared<Verdict>());
  }
  return turn;
}

std::optional<Reason> Choice::refusal_of(const Turn& turn, int64_t bytes) const {
  if (!turn.on_dpu) return is_small(bytes) ? kSmall : has_measured_ ? kNoGain : kUnmeasured;
  // A rank that only ever has a small part in large calls must not hold the others back.
  if (meter->has_had_calls() && bytes < settings.min_bytes / kMuchSmaller) return kSmall;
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
      undecided_.front().second->give(policy_.goes_to_dpu(undecided_.front().first));
    }
    if (!vote || vote->first > next_call_ || !(vote->is_in || is_complete_in_callback(vote->request))) return;
    policy_.count(vote->ballot, vote->calls, vote->first);
  }
}

void Choice::retire_votes(size_t count) {
  if (count == 0) return;
  for (size_t i = 0; i < count; i++) real.Wait(&votes_[i].request, MPI_STATUS_IGNORE);
  votes_.erase(votes_.begin(), votes_.begin() + count);
  counted_ = 0;
  if (votes_.empty()) set_voting(*this, false);
}

bool Choice::count_call() {
  if (++calls_ < next_vote_) return false;
  const int64_t length = epochs_.length(calls_);
  next_vote_ = calls_ + length;
  if (voting_ == Voting::kBlocking) return true;
  start_vote(calls_ + length / 2);
  return false;
}

Ballot Choice::ballot() {
  Ballot own = meter->vote();
  advance();
  own.is_cut_off = !offramp_is_connected(world_group()->handle);
  return own;
}

void Choice::start_vote(int64_t first) {
  Lock lock(*this);
  if (votes_.empty()) set_voting(*this, true);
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
  unseen_ = 0;
}

void Choice::note_small_call() {
  if (meter->has_calls_since_vote()) return;
  Lock lock(*this);
  const int64_t next_event = votes_.empty() ? next_vote_ - 1 : std::min(votes_.front().first, next_vote_ - 1);
  if (!policy_.goes_to_dpu(calls_) && !policy_.is_trying(calls_)) unseen_ = std::min(kUnseenCalls, next_event - calls_);
}

void Choice::await_votes() {
  Lock lock(*this);
  for (Vote& vote : votes_) wait(&vote.request, MPI_STATUS_IGNORE), vote.is_in = true;
  count_votes();
  retire_votes(votes_.size());
}

void Choice::close() {
  await_votes();
  if (persistent_vote_ != MPI_REQUEST_NULL) free_persistent(&persistent_vote_);
}

void Choice::close_all() {
  auto& voters = lasting<Voters>();
  const auto end = std::chrono::steady_clock::now() + kLongestClose;
  // Those that stay are leaked, as MPI may yet write their ballots.
  for (const auto& choice : std::set(voters.all)) {
    const auto is_in = [&] {
      Lock lock(*choice);
      const auto has_ended = [](const Vote& vote) { return is_complete(vote.request); };
      return !choice->undecided_.empty() || std::all_of(choice->votes_.begin(), choice->votes_.end(), has_ended);
    };
    while (!is_in() && std::chrono::steady_clock::now() < end) continue;
    if (is_in()) choice->await_votes();
  }
}

Choices::~Choices() { due_count_ -= due_.size(); }

Choice& Choices::of(MPI_Comm comm, Kind kind, Form form, int64_t bytes, Voting voting) {
  const bool blocks = form == Form::kBlocking;
  const int size_class = is_uneven(kind) ? 0 : 63 - __builtin_clzll(bytes);
  auto& choice = all_[(size_class * kKinds + static_cast<int>(kind)) * 2 + blocks];
  if (choice) return *choice;
  choice = std::make_shared<Choice>(comm, voting, is_uneven(kind) ? 0 : int64_t{1} << size_class);
  if (is_uneven(kind)) uneven_[static_cast<int>(kind)][blocks] = choice.get();
  return *choice;
}

void Choices::count_call(Choice& choice) {
  if (!choice.count_call() || std::count(due_.begin(), due_.end(), &choice)) return;
  due_.push_back(&choice);
  due_count_++;
}

void Choices::vote(MPI_Comm comm) {
  if (due_.empty()) return;
  const auto due = std::exchange(due_, {});
  due_count_ -= due.size();
  std::vector<Ballot> ballots;
  for (Choice* choice : due) ballots.push_back(choice->ballot());
  if (real.Allreduce(MPI_IN_PLACE, ballots.data(), due.size() * kBallotFields, MPI_INT64_T, MPI_MAX, comm)) return;
  for (size_t i = 0; i < due.size(); i++) due[i]->count_blocking_vote(ballots[i]);
}

void Choices::close() {
  for (const auto& [key, choice] : all_) choice->close();
}

}  // namespace shim
