// A collective as the program called it, before the shim has chosen where it runs.
#pragma once

#include "offload.h"

namespace shim {

// How the program made a call. If it is persistent, MPI has already made its request.
struct Invocation {
  Kind kind;
  Form form;
  MPI_Comm comm;
  Communicator& communicator;
  MPI_Request* request;
};

// An invocation, and what routing needs to know of its arguments.
struct SizedInvocation : Invocation {
  // The size of the larger buffer. For an uneven call it is the size on this rank.
  int64_t bytes;
  bool in_place = false;
  bool is_exact = true;
};

// The ways to run a call. Each is computed only on demand.
struct CallVariants {
  virtual Collective for_dpu(int rank, int size) const = 0;
  virtual int call_mpi(MPI_Comm comm, Form form, MPI_Request* request) const = 0;
  virtual MpiCall for_mpi_later() const = 0;
};

}  // namespace shim
