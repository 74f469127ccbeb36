// Sends a collective to MPI or to the DPUs, or refuses it for a reason that only this rank knows.
#pragma once

#include "../fallback/arguments.h"
#include "../offload/invocation.h"
#include "blocks.h"

namespace shim {

// An MPI error code, or nothing for a call that goes straight to MPI.
using RouteResult = std::optional<int>;

RouteResult route(const SizedInvocation& site, const CallVariants& variants);

// `describe` gets this rank and the communicator's size. `in_mpi` gets a Borrow or a Keep, and returns an mpi_call.
template <class Describe, class InMpi>
RouteResult route(const SizedInvocation& site, const Describe& describe, const InMpi& in_mpi) {
  struct Own final : CallVariants {
    Own(const Describe& describe, const InMpi& in_mpi) : describe(describe), in_mpi(in_mpi) {}
    Collective for_dpu(int rank, int size) const override { return describe(rank, size); }
    int call_mpi(MPI_Comm comm, Form form, MPI_Request* request) const override {
      return in_mpi(Borrow{})(comm, form, request);
    }
    MpiCall for_mpi_later() const override { return in_mpi(Keep{}); }

    const Describe& describe;
    const InMpi& in_mpi;
  };
  return route(site, Own(describe, in_mpi));
}

inline const void* input_of(const void* send, void* receive) { return send == MPI_IN_PLACE ? receive : send; }

}  // namespace shim
