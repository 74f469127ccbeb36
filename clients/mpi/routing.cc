#include "routing.h"

#include "persistent.h"
#include "requests.h"

namespace shim {
namespace {

// Whether its input and its output start at one address. MPI forbids that, but not every MPI checks.
bool is_aliased(const Collective& collective, int rank) {
  const char* const input = collective.input ? collective.input->first_byte() : nullptr;
  const char* const output = collective.output ? collective.output->first_byte() : nullptr;
  if (!input || !output) return false;
  return input == output || (collective.kind == Kind::kAllgather && input == output + rank * collective.input->bytes());
}

// Starts the call on `comm`. A call that MPI rejects takes no turn, as without the shim.
int refuse_now(const Site& site, const Forms& forms, Communicator& communicator, MPI_Comm comm, Reason reason) {
  MPI_Request own;
  const int code = forms.start_in_mpi(comm, site.request ? site.request : &own);
  pass(reason);
  if (code != MPI_SUCCESS) return code;
  refuse(communicator, site.kind);
  return site.request ? MPI_SUCCESS : wait(&own, MPI_STATUS_IGNORE);
}

// Why this rank refuses a call, as far as that is known without a look at its buffers.
std::optional<Reason> refusal_of(const Site& site, Group& group) {
  if (site.refusal) return site.refusal;
  if (group.is_refused) return kNoGroup;
  if (would_skip(group, site.kind)) return kBackoff;
  return std::nullopt;
}

}  // namespace

Attempt route(const Site& site, const Forms& forms) {
  if (!client) return pass(settings.never ? kNever : kNoAgent);
  if (!site.request && !settings.blocking) return pass(kBlocking);
  const auto communicator = find_communicator(site.comm);
  if (!communicator) return pass(kCommunicator);
  // No rank knows whether an alltoallv is small on the others, and small ones would never repay a group.
  if (site.kind == Kind::kAlltoallv && !communicator->group && !communicator->obstacle &&
      communicator->early_alltoallvs++ < kEarlyAlltoallvs) {
    return pass(kEarly);
  }
  if (const auto obstacle = communicator->open(site.comm)) return pass(*obstacle);
  Duplicate* const duplicate = communicator->duplicate.get();
  if (duplicate) duplicate->follow_errors_of(site.comm);
  std::optional<Reason> refusal = refusal_of(site, *communicator->group);

  Collective collective;
  if (!refusal) {
    collective = forms.for_dpu(communicator->rank, communicator->size);
    collective.kind = site.kind;
    const auto both = [&](bool (Buffer::*is)() const) {
      return (!collective.input || (*collective.input.*is)()) && (!collective.output || (*collective.output.*is)());
    };
    if (collective.root >= communicator->size || !both(&Buffer::is_valid)) return pass(kInvalid);
    if (!site.in_place && is_aliased(collective, communicator->rank)) {
      if (duplicate && !site.request) communicator->fallback->await_idle(duplicate->comm());
      refusal = kInvalid;
    } else if (!both(&Buffer::is_host_memory)) {
      refusal = kDevice;
    }
  }
  if (refusal &&
      (duplicate ? communicator->fallback->is_idle() : kAlltoallvFormsMatch && site.kind == Kind::kAlltoallv)) {
    return refuse_now(site, forms, *communicator, duplicate ? duplicate->comm() : site.comm, *refusal);
  }

  auto offload = std::make_unique<Offload>(site.comm, communicator, site.kind, forms.for_mpi_later(communicator->size));
  // Here too, a call that MPI rejects takes no turn.
  if (const int code = offload->keep_place()) return pass(kInvalid), code;
  refusal ? offload->leave_to_mpi(*refusal) : offload->offer(std::move(collective));
  return track(std::move(offload), site.request);
}

}  // namespace shim
