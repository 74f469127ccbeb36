// The requests of offloaded calls.
#pragma once

#include "../offload/offload.h"

namespace shim {

// Whether the program has created a persistent collective.
inline std::atomic<bool> has_persistent_collectives;

// Returns the call's request. If `persistent` is given, waits and tests on that handle apply to this call.
MPI_Request track(std::shared_ptr<Offload> offload, MPI_Request persistent = MPI_REQUEST_NULL);
// MPI_Wait, for any request.
int wait(MPI_Request* request, MPI_Status* status);

}  // namespace shim
