// Sends a collective to the DPUs, or refuses it for what this rank alone knows.
#pragma once

#include "arguments.h"
#include "requests.h"

namespace shim {

// An MPI error code, or nothing for a call that goes straight to MPI.
using Attempt = std::optional<int>;

// A call of the program's.
struct Site {
  Kind kind;
  MPI_Comm comm;
  // Null if the call is blocking.
  MPI_Request* request;
  bool in_place = false;
  // Set if the call is not worth a closer look.
  std::optional<Reason> refusal = std::nullopt;
};

// Whether its input and its output start at one address. MPI forbids that, but not every MPI checks.
bool is_aliased(const Collective& collective, int rank);

// On a fallback that is idle. A call that MPI rejects takes no turn, as without the shim.
template <class Start>
int start_in_mpi(const Site& site, Communicator& communicator, Reason reason, Start start) {
  pass(reason);
  MPI_Request own;
  if (const int code = start(communicator.fallback->comm(), site.request ? site.request : &own)) return code;
  refuse(communicator, site.kind);
  return site.request ? MPI_SUCCESS : wait(&own, MPI_STATUS_IGNORE);
}

// `describe` gets this rank and the communicator's size. `in_mpi` gets a Borrow or a Keep, and returns an mpi_call.
// Kept out of line, so that a small call pays for none of it.
template <class Describe, class InMpi>
__attribute__((noinline)) Attempt route(const Site& site, Describe describe, InMpi in_mpi) {
  auto communicator = site.comm == MPI_COMM_NULL ? nullptr : find_communicator(site.comm);
  if (!communicator) return pass(kCommunicator);
  Fallback& fallback = *communicator->fallback;
  fallback.follow_errors_of(site.comm);
  std::optional<Reason> refusal = site.refusal;
  if (!refusal && would_skip(*communicator->group, site.kind)) refusal = kBackoff;
  if (refusal && fallback.is_idle()) return start_in_mpi(site, *communicator, *refusal, in_mpi(Borrow{}));

  Collective collective = describe(communicator->rank, communicator->size);
  collective.kind = site.kind;
  const auto both = [&](bool (Buffer::*is)() const) {
    return (!collective.input || (*collective.input.*is)()) && (!collective.output || (*collective.output.*is)());
  };
  if (collective.root >= communicator->size || !both(&Buffer::is_valid)) return pass(kInvalid);
  if (!site.in_place && is_aliased(collective, communicator->rank)) {
    if (!site.request) fallback.await_idle();
    if (fallback.is_idle()) return start_in_mpi(site, *communicator, kInvalid, in_mpi(Borrow{}));
    refusal = kInvalid;
  }
  if (!refusal && !both(&Buffer::is_host_memory)) refusal = kDevice;
  MpiCall kept = in_mpi(Keep{communicator->size});
  return track(
      std::make_unique<Offload>(site.comm, std::move(communicator), std::move(collective), std::move(kept), refusal),
      site.request);
}

}  // namespace shim
