// The requests of offloaded calls.
#pragma once

#include "offload.h"

namespace shim {

// Gives it an MPI request; or, if `request` is null, waits for it.
int track(std::unique_ptr<Offload> offload, MPI_Request* request);
// MPI_Wait, for any request.
int wait(MPI_Request* request, MPI_Status* status);

}  // namespace shim
