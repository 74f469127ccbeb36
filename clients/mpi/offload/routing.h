// Sends a collective to MPI or to the DPUs, or refuses it for what this rank alone knows.
#pragma once

#include "arguments.h"
#include "../collectives/blocks.h"
#include "offload.h"

namespace shim {

// An MPI error code, or nothing for a call that goes straight to MPI.
using Attempt = std::optional<int>;

// How the program made a call. If it is persistent, MPI has already made its request.
struct Invocation {
  Kind kind;
  Form form;
  MPI_Comm comm;
  Communicator& communicator;
  MPI_Request* request;
};

// A call of the program's.
struct Site : Invocation {
  // Of its larger buffer. If it is uneven, that is this rank's.
  int64_t bytes;
  bool in_place = false;
  bool is_exact = true;
};

// What a call can be made into. Each is worked out only if it is needed.
struct Forms {
  virtual Collective for_dpu(int rank, int size) const = 0;
  virtual int call_mpi(MPI_Comm comm, Form form, MPI_Request* request) const = 0;
  virtual MpiCall for_mpi_later() const = 0;
};

Attempt route(const Site& site, const Forms& forms);

// `describe` gets this rank and the communicator's size. `in_mpi` gets a Borrow or a Keep, and returns an mpi_call.
template <class Describe, class InMpi>
Attempt route(const Site& site, const Describe& describe, const InMpi& in_mpi) {
  struct Own final : Forms {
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

// Why this rank cannot offer it, if it cannot.
std::optional<Reason> refusal_of(const Collective& collective, bool in_place);

}  // namespace shim
