// A persistent collective takes its turn on a communicator when it is made, and may start later or never. So a call
// that may yet be refused can keep its place on the program's own communicator.
#pragma once

#include "../kinds.h"
#include "../shim.h"

// The standard lets MPI wait for the other ranks as it makes one. These do not.
#if HAS_PERSISTENT_COLLECTIVES && (defined(OPEN_MPI) || defined(MPICH_NUMVERSION))
#define HAS_PLACEHOLDERS 1
#else
#define HAS_PLACEHOLDERS 0
#endif

namespace shim {

// Collective. Whether this rank's MPI has ones that can stand in for its non-blocking collectives.
bool has_usable_placeholders(MPI_Comm comm);
// If so: whether a rank's non-blocking call, which costs less, may meet another's persistent one. The standard does not
// promise it. In Open MPI's libnbc both take the communicator's next tag, and run the same schedule.
#ifdef OPEN_MPI
constexpr bool kFormsMatch = true;
#else
constexpr bool kFormsMatch = false;
#endif
// Of one that is not active.
void free_persistent(MPI_Request* request);

}  // namespace shim
