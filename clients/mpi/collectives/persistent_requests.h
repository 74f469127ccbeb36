// The program's persistent collectives. It holds MPI's own request, and each start either starts that or is offloaded.
#pragma once

#include "../offload/routing.h"

namespace shim {

// Collective, as the call that made it is.
void adopt_request(const Site& site, const Forms& forms, bool is_measured);

}  // namespace shim
