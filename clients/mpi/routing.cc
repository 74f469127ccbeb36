#include "routing.h"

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

// On a fallback that is idle. A call that MPI rejects takes no turn, as without the shim.
int refuse_now(const Site& site, const Forms& forms, Communicator& communicator, Reason reason) {
  pass(reason);
  MPI_Request own;
  if (const int code = forms.start_in_mpi(communicator.fallback->comm(), site.request ? site.request : &own))
    return code;
  if (!skip(*communicator.group, site.kind)) refuse(communicator, site.kind);
  return site.request ? MPI_SUCCESS : wait(&own, MPI_STATUS_IGNORE);
}

}  // namespace

Attempt route(const Site& site, const Forms& forms) {
  const auto communicator = site.comm == MPI_COMM_NULL ? nullptr : find_communicator(site.comm);
  if (!communicator) return pass(kCommunicator);
  if (!communicator->group) return pass(kIndirect);
  Fallback& fallback = *communicator->fallback;
  fallback.follow_errors_of(site.comm);
  std::optional<Reason> refusal = site.refusal;
  if (!refusal && would_skip(*communicator->group, site.kind)) refusal = kBackoff;
  if (refusal && fallback.is_idle()) return refuse_now(site, forms, *communicator, *refusal);

  Collective collective = forms.for_dpu(communicator->rank, communicator->size);
  collective.kind = site.kind;
  const auto both = [&](bool (Buffer::*is)() const) {
    return (!collective.input || (*collective.input.*is)()) && (!collective.output || (*collective.output.*is)());
  };
  if (collective.root >= communicator->size || !both(&Buffer::is_valid)) return pass(kInvalid);
  if (!site.in_place && is_aliased(collective, communicator->rank)) {
    if (!site.request) fallback.await_idle();
    if (fallback.is_idle()) return refuse_now(site, forms, *communicator, kInvalid);
    refusal = kInvalid;
  }
  if (!refusal && !both(&Buffer::is_host_memory)) refusal = kDevice;
  MpiCall in_mpi = forms.for_mpi_later(communicator->size);
  return track(std::make_unique<Offload>(site.comm, communicator, std::move(collective), std::move(in_mpi), refusal),
               site.request);
}

}  // namespace shim
