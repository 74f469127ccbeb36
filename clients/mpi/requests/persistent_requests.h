// The program's persistent collectives. The program holds MPI's own request. Each MPI_Start either starts that request
// or offloads the call.
#pragma once

#include "../offload/invocation.h"

namespace shim {

// Takes over the request that MPI has just made. Collective.
void adopt_request(const SizedInvocation& site, const CallVariants& variants, bool is_measured);

}  // namespace shim
