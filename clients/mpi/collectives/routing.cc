#include "routing.h"

#include <atomic>
#include <optional>
#include <thread>
#include <utility>

#include "../choice/choice.h"
#include "../choice/metered_waits.h"
#include "../fallback/placeholder.h"
#include "../fallback/progress.h"
#include "../groups/calls.h"
#include "../report.h"
#include "../requests/persistent_requests.h"
#include "../requests/requests.h"

namespace shim {
namespace {

// This is ample time for MPI to check a call's arguments.
constexpr auto kCheckTime = 100ms;

// Offloads or refuses one call. Either way the call takes a sequence number in its group, unless MPI rejects it.
class Router {
 public:
  Router(const SizedInvocation& site, const CallVariants& variants)
      : site_(site), variants_(variants), communicator_(site.communicator) {}

  // For a call that takes no sequence number on any rank.
  int call_mpi_directly(Reason reason) const {
    pass_through(reason);
    return variants_.call_mpi(site_.comm, site_.form, site_.request);
  }

  // `refusal` is set if the caller already knows that this rank will refuse the call.
  int run(const Target& target, std::optional<Reason> refusal) {
    decision_ = target.decision;
    takes_number_ = target.on_dpu || decision_;
    if (!refusal) refusal = refusal_of(*communicator_.group, site_.kind, !decision_);
    if (!refusal) {
      collective_ = variants_.for_dpu(communicator_.rank, communicator_.size);
      collective_.kind = site_.kind;
      if (collective_.root >= communicator_.size || !collective_.is_valid()) {
        return call_mpi_directly(kInvalid);
      }
      refusal = refusal_of(collective_, site_.in_place);
    }
    return site_.form == Form::kBlocking ? run_blocking(refusal) : start_nonblocking(refusal);
  }

  // Whether a blocking call ran on the DPUs. If so, it has synchronised the ranks.
  bool has_offloaded() const { return has_offloaded_; }

 private:
  int run_blocking(std::optional<Reason> refusal) {
    if (refusal == kInvalid) return run_aliased();
    if (refusal) return send_refusal(), call_mpi_directly(*refusal);
    const auto offload = std::make_shared<Offload>(site_.comm, communicator_, site_.kind, nullptr);
    offload->offer(std::move(collective_));
    MPI_Request request = track(offload);
    const int code = wait(&request, MPI_STATUS_IGNORE);
    has_offloaded_ = !offload->is_with_mpi();
    return has_offloaded_ ? code : variants_.call_mpi(site_.comm, Form::kBlocking, nullptr);
  }

  // MPI may reject aliased buffers, and then no refusal must be sent. If MPI accepts them, it blocks until the other
  // ranks have the refusal. So a thread sends the refusal once MPI has had time to check.
  int run_aliased() {
    static std::atomic<bool> is_accepted[kKinds];
    std::atomic<bool>& accepted = is_accepted[static_cast<int>(site_.kind)];
    if (accepted) return send_refusal(), call_mpi_directly(kInvalid);
    decision_ = std::make_shared<Decision>();
    send_refusal();
    start_thread([decision = decision_] { std::this_thread::sleep_for(kCheckTime), decision->set(true); });
    const int code = call_mpi_directly(kInvalid);
    decision_->set(accepted = code == MPI_SUCCESS);
    return code;
  }

  int start_nonblocking(std::optional<Reason> refusal) {
    Duplicate* const duplicate = communicator_.duplicate.get();
    if (duplicate) duplicate->follow_errors_of(site_.comm);
    if (refusal && (duplicate ? communicator_.fallback->is_idle() : kFormsMatch)) {
      pass_through(*refusal);
      const int code =
          variants_.call_mpi(duplicate ? duplicate->comm() : site_.comm, Form::kNonblocking, site_.request);
      if (code == MPI_SUCCESS) send_refusal();
      return code;
    }
    const auto offload = std::make_shared<Offload>(site_.comm, communicator_, site_.kind, decision_);
    if (const int code = offload->prepare_fallback(variants_.for_mpi_later())) return pass_through(kInvalid), code;
    if (refusal) {
      offload->leave_to_mpi(*refusal);
      send_refusal();
    } else {
      offload->offer(std::move(collective_));
    }
    *site_.request = track(offload);
    return MPI_SUCCESS;
  }

  void send_refusal() const {
    if (takes_number_) refuse(communicator_, site_.kind, decision_);
  }

  const SizedInvocation& site_;
  const CallVariants& variants_;
  Communicator& communicator_;
  Collective collective_;
  std::shared_ptr<Decision> decision_;
  bool takes_number_ = true, has_offloaded_ = false;
};

// For when a setting has turned measurement off. The communicator's first offloaded call then fails if the group of
// MPI_COMM_WORLD has ended.
int route_by_size(const SizedInvocation& site, const CallVariants& variants) {
  Router router(site, variants);
  // No rank knows whether an uneven call is small on the other ranks, and small calls are not worth forming a group.
  int& early_calls = site.communicator.early_uneven_calls;
  if (is_uneven(site.kind) && early_calls > 0) return early_calls--, router.call_mpi_directly(kEarly);
  early_calls = 0;
  const bool is_too_small = is_uneven(site.kind) && site.bytes < settings.min_bytes;
  return router.run({}, is_too_small ? std::optional(kSmall) : std::nullopt);
}

// Whether a refused non-blocking call can start in MPI exactly as the program made it.
bool refusals_run_unchanged(const Communicator& communicator) { return kFormsMatch && !communicator.duplicate; }

// Non-blocking votes need a progress callback, for a rank that gets ahead of the vote. They also make every call start
// the way that a refused call does. That is too slow for small uneven calls, unless refusals run unchanged.
Voting voting_of(const SizedInvocation& site) {
  const bool is_cheap = !is_uneven(site.kind) || refusals_run_unchanged(site.communicator);
  return site.form == Form::kNonblocking && HAS_PROGRESS_CALLBACK && is_cheap ? Voting::kNonblocking
                                                                              : Voting::kBlocking;
}

int route_by_measurement(const SizedInvocation& site, const CallVariants& variants) {
  Communicator& communicator = site.communicator;
  Choice& choice = communicator.choices.of(site.comm, site.kind, site.form, site.bytes, voting_of(site));
  if (choice.is_next_untimed()) return choice.count_untimed(variants.call_mpi(site.comm, site.form, site.request));
  const bool is_large = !is_small(site.bytes), blocks = site.form == Form::kBlocking;
  const Target target = choice.next_target();
  const int64_t began = is_large ? read_clock() : 0;
  if (target.decision) {
    schedule_step(*communicator.fallback, [choice = choice.shared_from_this(), decision = target.decision] {
      return choice->poll(), decision->is_set();
    });
  }

  Router router(site, variants);
  const std::optional<Reason> refusal = choice.refusal_of(target, site.bytes);
  const bool is_straight = !target.on_dpu && choice.voting() == Voting::kBlocking;
  const int code = is_straight ? router.call_mpi_directly(*refusal) : router.run(target, refusal);
  if (code != MPI_SUCCESS) return code;

  if (is_large && blocks) {
    choice.meter->start(began, site.bytes, target.on_dpu);
    choice.meter->charge(began, read_clock(), 1);
  } else if (is_large) {
    watch(*site.request, choice.meter, began, site.bytes, target.on_dpu);
  }
  choice.count_call();
  if (!records_reasons && (choice.voting() == Voting::kBlocking || refusals_run_unchanged(communicator))) {
    choice.plan_untimed_calls(is_large);
  }
  if (blocks && choice.is_due() && (synchronises(site.kind) || router.has_offloaded())) {
    vote_blocking(site.comm, {&choice});
  }
  return code;
}

}  // namespace

RouteResult route(const SizedInvocation& site, const CallVariants& variants) {
  const bool blocks = site.form == Form::kBlocking;
  const Mode mode = blocks ? settings.blocking : settings.nonblocking;
  const auto bypass_reason = site.communicator.find_bypass_reason(site.comm);
  if ((!is_uneven(site.kind) || bypass_reason || mode == Mode::kMpi) && is_small(site.bytes))
    return pass_through(kSmall);
  if (mode == Mode::kMpi) return pass_through(kBlocking);
  if (!site.is_exact && !(blocks ? settings.blocking_floats : settings.nonblocking_floats))
    return pass_through(kInexact);
  // MPICH 4.0 hangs in a wait for a persistent collective that was never started, and gets some in-place results wrong.
  if (site.form == Form::kPersistent && !HAS_PROGRESS_CALLBACK) return pass_through(kPersistent);
  if (bypass_reason) return pass_through(*bypass_reason);
  const bool is_measured = mode == Mode::kMeasured && site.is_exact;
  if (site.form == Form::kPersistent) return adopt_request(site, variants, is_measured), MPI_SUCCESS;
  return is_measured ? route_by_measurement(site, variants) : route_by_size(site, variants);
}

}  // namespace shim
