// Sends a collective to the DPUs, or refuses it for what this rank alone knows.
#pragma once

#include "arguments.h"
#include "offload.h"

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

// What a call can be made into. Each is worked out only if it is needed.
struct Forms {
  virtual Collective for_dpu(int rank, int size) const = 0;
  virtual int start_in_mpi(MPI_Comm comm, MPI_Request* request) const = 0;
  virtual MpiCall for_mpi_later(int size) const = 0;
};

Attempt route(const Site& site, const Forms& forms);

// `describe` gets this rank and the communicator's size. `in_mpi` gets a Borrow or a Keep, and returns an mpi_call.
template <class Describe, class InMpi>
Attempt route(const Site& site, const Describe& describe, const InMpi& in_mpi) {
  struct Own final : Forms {
    Own(const Describe& describe, const InMpi& in_mpi) : describe(describe), in_mpi(in_mpi) {}
    Collective for_dpu(int rank, int size) const override { return describe(rank, size); }
    int start_in_mpi(MPI_Comm comm, MPI_Request* request) const override {
      return in_mpi(Borrow{})(comm, false, request);
    }
    MpiCall for_mpi_later(int size) const override { return in_mpi(Keep{size}); }

    const Describe& describe;
    const InMpi& in_mpi;
  };
  return route(site, Own(describe, in_mpi));
}

}  // namespace shim
