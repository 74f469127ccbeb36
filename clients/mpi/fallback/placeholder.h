// A placeholder is a persistent collective that the shim creates for each offloaded non-blocking call, and starts only
// if a rank refuses the call. MPI orders a persistent collective when it is created, so the call keeps its place among
// the collectives of the program's own communicator.
#pragma once

#include "../kinds.h"
#include "../shim.h"

// The standard allows MPI to block while it creates a persistent collective. Open MPI and MPICH do not.
#if HAS_PERSISTENT_COLLECTIVES && (defined(OPEN_MPI) || defined(MPICH_NUMVERSION))
#define HAS_PLACEHOLDERS 1
#else
#define HAS_PLACEHOLDERS 0
#endif

namespace shim {

// Collective. Whether this rank's MPI has persistent collectives that can replace its non-blocking ones.
bool has_usable_placeholders(MPI_Comm comm);
// Whether a non-blocking call on one rank, which is cheaper, matches a placeholder on another. The standard does not
// promise that. In Open MPI's libnbc both take the communicator's next tag, and run the same schedule.
#ifdef OPEN_MPI
constexpr bool kFormsMatch = true;
#else
constexpr bool kFormsMatch = false;
#endif
// `request` must not be active.
void free_persistent(MPI_Request* request);

}  // namespace shim
