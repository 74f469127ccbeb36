// The program's persistent collectives. It holds MPI's own request, and each start either starts that or is offloaded.
#pragma once

#include "../offload/invocation.h"

namespace shim {

// Collective, as the call that made it is.
void adopt_request(const CallSite& site, const CallVariants& variants, bool is_measured);

}  // namespace shim
