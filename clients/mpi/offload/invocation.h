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

// A call of the program's.
struct CallSite : Invocation {
  // Of its larger buffer. If it is uneven, that is this rank's.
  int64_t bytes;
  bool in_place = false;
  bool is_exact = true;
};

// What a call can be made into. Each is worked out only if it is needed.
struct CallVariants {
  virtual Collective for_dpu(int rank, int size) const = 0;
  virtual int call_mpi(MPI_Comm comm, Form form, MPI_Request* request) const = 0;
  virtual MpiCall for_mpi_later() const = 0;
};

}  // namespace shim
