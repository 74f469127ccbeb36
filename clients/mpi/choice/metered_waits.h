// Charges the time of waits and tests to the meters of their requests. The requests may be MPI's own.
#pragma once

#include <memory>

#include "../shim.h"
#include "meter.h"

namespace shim {

// Starts timing a request. The program made the call at `began`.
void watch(MPI_Request request, std::shared_ptr<Meter> meter, int64_t began, int64_t bytes, bool on_dpu);
// Stops timing a request that the program is freeing.
void unwatch(MPI_Request request);

}  // namespace shim
