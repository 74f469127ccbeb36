// Charges the time of waits and tests to the meters of their requests. The requests may be MPI's own.
#pragma once

#include <memory>

#include "meter.h"
#include "../shim.h"

namespace shim {

// For a call that the program made at `began`, and that has just started.
void watch(MPI_Request request, std::shared_ptr<Meter> meter, int64_t began, int64_t bytes, bool on_dpu);
// The program is freeing it.
void unwatch(MPI_Request request);

}  // namespace shim
