// The requests of offloaded calls.
#pragma once

#include "../offload/offload.h"

namespace shim {

// Whether the program has made any.
inline std::atomic<bool> has_persistent_collectives;

// Returns its request. If the program has started a persistent one, waits and tests take that for it.
MPI_Request track(std::shared_ptr<Offload> offload, MPI_Request persistent = MPI_REQUEST_NULL);
// MPI_Wait, for any request.
int wait(MPI_Request* request, MPI_Status* status);

}  // namespace shim
