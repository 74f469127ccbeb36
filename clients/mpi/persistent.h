// A persistent collective takes its turn on a communicator when it is made, and may start later or never. So a call
// that may yet be refused can keep its place on the program's own communicator.
#pragma once

#include "shim.h"

// The standard lets MPI wait for the other ranks as it makes one. These do not.
#if HAS_PERSISTENT_COLLECTIVES && (defined(OPEN_MPI) || defined(MPICH_NUMVERSION))
#define KEEPS_PLACES 1
#else
#define KEEPS_PLACES 0
#endif

namespace shim {

// Of the non-blocking `function`.
template <auto function>
constexpr auto kPersistentForm = nullptr;

#if KEEPS_PLACES
#define FORM(X, c, name, iname, ...) \
  template <>                        \
  inline constexpr auto kPersistentForm<&Mpi::iname##c> = &Mpi::name##_init##c;
EACH_COLLECTIVE(FORM, , )
#if HAS_MPI(4, 0)
EACH_COLLECTIVE(FORM, , _c)
#endif
#undef FORM
#endif

// Collective. Whether this rank's MPI has ones that can stand in for its non-blocking collectives.
bool has_fit_persistent_calls(MPI_Comm comm);
// Whether a rank's MPI_Ialltoallv, which costs less, may meet another's persistent one. The standard does not promise
// it. In Open MPI's libnbc both take the communicator's next tag, and run the same schedule.
#ifdef OPEN_MPI
constexpr bool kAlltoallvFormsMatch = true;
#else
constexpr bool kAlltoallvFormsMatch = false;
#endif
// Of one that is not active.
void free_persistent(MPI_Request* request);

}  // namespace shim
