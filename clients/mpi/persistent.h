// A persistent collective takes its turn on a communicator when it is made, and may start later or never. So a call
// that may yet be refused can keep its place on the program's own communicator.
#pragma once

#include "shim.h"

#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION == 4
#include <mpi-ext.h>
#endif

// The standard lets MPI wait for the other ranks as it makes one. These do not.
#if defined(OMPI_HAVE_MPI_EXT_PCOLLREQ)
#define PERSISTENT(name, c) PMPIX_##name##_init##c
#elif OMPI_MAJOR_VERSION >= 5 || (defined(MPICH_NUMVERSION) && HAS_MPI(4, 0))
#define PERSISTENT(name, c) PMPI_##name##_init##c
#endif

namespace shim {

// Of the non-blocking `function`.
template <auto function>
constexpr auto kPersistentForm = nullptr;

#ifdef PERSISTENT
#define FORM(name, iname, c) \
  template <>                \
  inline constexpr auto kPersistentForm<&Mpi::iname##c> = PERSISTENT(name, c);
#define FORMS(c)                           \
  FORM(Allreduce, Iallreduce, c)           \
  FORM(Reduce, Ireduce, c)                 \
  FORM(Bcast, Ibcast, c)                   \
  FORM(Allgather, Iallgather, c)           \
  FORM(Alltoall, Ialltoall, c)             \
  FORM(Alltoallv, Ialltoallv, c)           \
  FORM(Reduce_scatter, Ireduce_scatter, c) \
  FORM(Reduce_scatter_block, Ireduce_scatter_block, c)
FORMS()
#if HAS_MPI(4, 0)
FORMS(_c)
#endif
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
