#include "routing.h"

#include <thread>

#include "../choice/metered_waits.h"
#include "../collectives/persistent_requests.h"
#include "../requests/requests.h"

namespace shim {
namespace {

// Ample for MPI to check a call's arguments.
constexpr auto kCheckTime = 100ms;

bool holds_for_both(const Collective& collective, bool (Buffer::*is)() const) {
  return (!collective.input || (*collective.input.*is)()) && (!collective.output || (*collective.output.*is)());
}

// Whether its input and its output start at one address. MPI forbids that, but not every MPI checks.
bool is_aliased(const Collective& collective) {
  const char* const input = collective.input ? collective.input->first_byte() : nullptr;
  const char* const output = collective.output ? collective.output->first_byte() : nullptr;
  return input && output && (input == output || input == output + collective.own_offset);
}

// One call, in its turn. A call that MPI rejects takes no turn, as without the shim.
class Router {
 public:
  Router(const Site& site, const Forms& forms) : site_(site), forms_(forms), communicator_(site.communicator) {}

  // With no turn at the DPUs, on any rank.
  int pass_straight(Reason reason) const {
    pass(reason);
    return forms_.call_mpi(site_.comm, site_.form, site_.request);
  }

  // `refusal` is set if the call is not worth a closer look.
  int take(const Turn& turn, std::optional<Reason> refusal) {
    verdict_ = turn.verdict;
    takes_turn_ = turn.on_dpu || verdict_;
    if (!refusal && communicator_.group->is_refused) refusal = kNoGroup;
    if (!refusal && !verdict_ && would_skip(*communicator_.group, site_.kind)) refusal = kBackoff;
    if (!refusal) {
      collective_ = forms_.for_dpu(communicator_.rank, communicator_.size);
      collective_.kind = site_.kind;
      if (collective_.root >= communicator_.size || !holds_for_both(collective_, &Buffer::is_valid)) {
        return pass_straight(kInvalid);
      }
      refusal = refusal_of(collective_, site_.in_place);
    }
    return site_.form == Form::kBlocking ? run_blocking(refusal) : start_nonblocking(refusal);
  }

  // Of a blocking call, which has then synchronised the ranks.
  bool has_offloaded() const { return has_offloaded_; }

 private:
  int run_blocking(std::optional<Reason> refusal) {
    if (refusal == kInvalid) return run_aliased();
    if (refusal) return refuse_turn(), pass_straight(*refusal);
    const auto offload = std::make_shared<Offload>(site_.comm, communicator_, site_.kind, nullptr);
    offload->offer(std::move(collective_));
    MPI_Request request = track(offload);
    const int code = wait(&request, MPI_STATUS_IGNORE);
    has_offloaded_ = !offload->is_with_mpi();
    return has_offloaded_ ? code : forms_.call_mpi(site_.comm, Form::kBlocking, nullptr);
  }

  // If MPI accepts the call, it blocks until the other ranks have heard the refusal. So that goes out meanwhile.
  int run_aliased() {
    static std::atomic<bool> is_accepted[kKinds];
    std::atomic<bool>& accepted = is_accepted[static_cast<int>(site_.kind)];
    if (accepted) return refuse_turn(), pass_straight(kInvalid);
    verdict_ = std::make_shared<Verdict>();
    refuse_turn();
    start_thread([verdict = verdict_] { std::this_thread::sleep_for(kCheckTime), verdict->give(true); });
    const int code = pass_straight(kInvalid);
    verdict_->give(accepted = code == MPI_SUCCESS);
    return code;
  }

  int start_nonblocking(std::optional<Reason> refusal) {
    Duplicate* const duplicate = communicator_.duplicate.get();
    if (duplicate) duplicate->follow_errors_of(site_.comm);
    if (refusal && (duplicate ? communicator_.fallback->is_idle() : kFormsMatch)) {
      pass(*refusal);
      const int code = forms_.call_mpi(duplicate ? duplicate->comm() : site_.comm, Form::kNonblocking, site_.request);
      if (code == MPI_SUCCESS) refuse_turn();
      return code;
    }
    const auto offload = std::make_shared<Offload>(site_.comm, communicator_, site_.kind, verdict_);
    if (const int code = offload->keep_place(forms_.for_mpi_later())) return pass(kInvalid), code;
    if (refusal) {
      offload->leave_to_mpi(*refusal);
      refuse_turn();
    } else {
      offload->offer(std::move(collective_));
    }
    *site_.request = track(offload);
    return MPI_SUCCESS;
  }

  void refuse_turn() const {
    if (takes_turn_) refuse(communicator_, site_.kind, verdict_);
  }

  const Site& site_;
  const Forms& forms_;
  Communicator& communicator_;
  Collective collective_;
  std::shared_ptr<Verdict> verdict_;
  bool takes_turn_ = true, has_offloaded_ = false;
};

int route_by_size(const Site& site, const Forms& forms) {
  Router router(site, forms);
  // No rank knows whether an uneven call is small on the others, and small ones would never repay a group.
  int& early_calls = site.communicator.early_uneven_calls;
  if (is_uneven(site.kind) && early_calls > 0) return early_calls--, router.pass_straight(kEarly);
  early_calls = 0;
  const bool is_too_small = is_uneven(site.kind) && site.bytes < settings.min_bytes;
  return router.take({}, is_too_small ? std::optional(kSmall) : std::nullopt);
}

// Whether a refused non-blocking call starts in MPI just as the program made it.
bool refusals_go_straight(const Communicator& communicator) { return kFormsMatch && !communicator.duplicate; }

// A rank that gets ahead of a non-blocking vote relies on being called back. And every rank must start its calls in MPI
// as refused ones start, which costs a small call too much unless that is the usual way.
Voting voting_of(const Site& site) {
  const bool is_cheap = !is_uneven(site.kind) || refusals_go_straight(site.communicator);
  return site.form == Form::kNonblocking && HAS_PROGRESS_CALLBACK && is_cheap ? Voting::kNonblocking
                                                                              : Voting::kBlocking;
}

int route_by_measurement(const Site& site, const Forms& forms) {
  Communicator& communicator = site.communicator;
  Choice& choice = communicator.choices.of(site.comm, site.kind, site.form, site.bytes, voting_of(site));
  if (choice.passes_unseen()) return choice.count_unseen(forms.call_mpi(site.comm, site.form, site.request));
  const bool is_large = !is_small(site.bytes), blocks = site.form == Form::kBlocking;
  const Turn turn = choice.turn();
  const int64_t began = is_large ? read_clock() : 0;
  if (turn.verdict) {
    communicator.fallback->enqueue(
        [choice = choice.shared_from_this(), verdict = turn.verdict] { return choice->poll(), verdict->is_given(); });
  }

  Router router(site, forms);
  const std::optional<Reason> refusal = choice.refusal_of(turn, site.bytes);
  const bool is_straight = !turn.on_dpu && choice.voting() == Voting::kBlocking;
  const int code = is_straight ? router.pass_straight(*refusal) : router.take(turn, refusal);
  if (code != MPI_SUCCESS) return code;

  if (is_large && blocks) {
    choice.meter->start(began, site.bytes, turn.on_dpu);
    choice.meter->charge(began, read_clock(), 1);
  } else if (is_large) {
    watch(*site.request, choice.meter, began, site.bytes, turn.on_dpu);
  }
  choice.count_call();
  if (!explains && (choice.voting() == Voting::kBlocking || refusals_go_straight(communicator))) {
    choice.plan_unseen_calls(is_large);
  }
  if (blocks && choice.is_due() && (synchronises(site.kind) || router.has_offloaded())) {
    vote_blocking(site.comm, {&choice});
  }
  return code;
}

}  // namespace

std::optional<Reason> refusal_of(const Collective& collective, bool in_place) {
  if (!holds_for_both(collective, &Buffer::is_valid) || (!in_place && is_aliased(collective))) return kInvalid;
  if (!holds_for_both(collective, &Buffer::is_host_memory)) return kDevice;
  return std::nullopt;
}

Attempt route(const Site& site, const Forms& forms) {
  const bool blocks = site.form == Form::kBlocking;
  const Way way = blocks ? settings.blocking : settings.nonblocking;
  const auto obstacle = site.communicator.find_obstacle(site.comm);
  if ((!is_uneven(site.kind) || obstacle || way == Way::kMpi) && is_small(site.bytes)) return pass(kSmall);
  if (way == Way::kMpi) return pass(kBlocking);
  if (!site.is_exact && !(blocks ? settings.blocking_floats : settings.nonblocking_floats)) return pass(kInexact);
  // MPICH 4.0 hangs in a wait for one that it has never started, and gives wrong results for some that are in place.
  if (site.form == Form::kPersistent && !HAS_PROGRESS_CALLBACK) return pass(kPersistent);
  if (obstacle) return pass(*obstacle);
  const bool is_measured = way == Way::kMeasured && site.is_exact;
  if (site.form == Form::kPersistent) return adopt_request(site, forms, is_measured), MPI_SUCCESS;
  return is_measured ? route_by_measurement(site, forms) : route_by_size(site, forms);
}

}  // namespace shim
