// The functions of MPI that the shim stands in for, as X(name, number of arguments).
#ifndef OFFRAMP_MPI_FUNCTIONS_H_
#define OFFRAMP_MPI_FUNCTIONS_H_

#define OMPI_SKIP_MPICXX 1
#define MPICH_SKIP_MPICXX 1
#include <mpi.h>

#define HAS_MPI(version, subversion) (MPI_VERSION * 10 + MPI_SUBVERSION >= version * 10 + subversion)

// Whether MPI can call us from its progress engine.
#if defined(OPEN_MPI) || (defined(MPICH_NUMVERSION) && MPICH_NUMVERSION >= 40300300)
#define HAS_PROGRESS_CALLBACK 1
#else
#define HAS_PROGRESS_CALLBACK 0
#endif

// clang-format off
#if HAS_PROGRESS_CALLBACK
#define TRANSFERS(X, c)
#define POINT_TO_POINT(X)
#else
#define TRANSFERS(X, c) X(Send##c, 6) X(Ssend##c, 6) X(Recv##c, 7) X(Sendrecv##c, 12)
#define POINT_TO_POINT(X) TRANSFERS(X, ) X(Sendrecv_replace, 9) X(Probe, 4) X(Mprobe, 5) X(Iprobe, 5) X(Improbe, 6)
#endif

#define COLLECTIVES(X, c) \
  X(Allreduce##c, 6)            X(Iallreduce##c, 7) \
  X(Reduce##c, 7)               X(Ireduce##c, 8) \
  X(Bcast##c, 5)                X(Ibcast##c, 6) \
  X(Allgather##c, 7)            X(Iallgather##c, 8) \
  X(Alltoall##c, 7)             X(Ialltoall##c, 8) \
  X(Alltoallv##c, 9)            X(Ialltoallv##c, 10) \
  X(Reduce_scatter##c, 6)       X(Ireduce_scatter##c, 7) \
  X(Reduce_scatter_block##c, 6) X(Ireduce_scatter_block##c, 7)

#if HAS_MPI(4, 0)
#define SINCE_4_0(X) COLLECTIVES(X, _c) TRANSFERS(X, _c)
#else
#define SINCE_4_0(X)
#endif

// Open MPI 5 has it, though it calls itself MPI 3.1.
#if HAS_MPI(4, 0) || OMPI_MAJOR_VERSION >= 5
#define HAS_IDUP_WITH_INFO 1
#define IDUP_WITH_INFO(X) X(Comm_idup_with_info, 4)
#else
#define HAS_IDUP_WITH_INFO 0
#define IDUP_WITH_INFO(X)
#endif

#if HAS_MPI(4, 1)
#define SINCE_4_1(X) X(Request_get_status_all, 4) X(Request_get_status_any, 5) X(Request_get_status_some, 5)
#else
#define SINCE_4_1(X)
#endif

#define FUNCTIONS(X) \
  X(Init, 2) X(Init_thread, 4) X(Finalize, 0) X(Alloc_mem, 3) X(Free_mem, 1) \
  X(Wait, 2) X(Waitall, 3) X(Waitany, 4) X(Waitsome, 5) \
  X(Test, 3) X(Testall, 4) X(Testany, 5) X(Testsome, 5) X(Request_get_status, 3) \
  X(Comm_dup, 2) X(Comm_dup_with_info, 3) X(Comm_split, 4) X(Comm_split_type, 5) \
  X(Comm_create, 3) X(Comm_create_group, 4) X(Intercomm_merge, 3) X(Cart_create, 6) X(Cart_sub, 3) \
  X(Graph_create, 6) X(Dist_graph_create, 9) X(Dist_graph_create_adjacent, 10) \
  X(Comm_idup, 3) IDUP_WITH_INFO(X) X(Comm_free, 1) \
  COLLECTIVES(X, ) POINT_TO_POINT(X) SINCE_4_0(X) SINCE_4_1(X)
// clang-format on

#endif  // OFFRAMP_MPI_FUNCTIONS_H_
