// The MPI functions that the shim intercepts, as X(name, number of arguments). MPIX_ extensions are passed to XX.
#ifndef OFFRAMP_MPI_FUNCTIONS_H_
#define OFFRAMP_MPI_FUNCTIONS_H_

#ifdef FOR_EVERY_MPI
// The preload is built without an MPI, and exports the functions of every MPI.
#define MPI_VERSION 99
#define MPI_SUBVERSION 0
#else
#define OMPI_SKIP_MPICXX 1
#define MPICH_SKIP_MPICXX 1
#include <mpi.h>
#endif

#define HAS_MPI(version, subversion) (MPI_VERSION * 10 + MPI_SUBVERSION >= version * 10 + subversion)

// Whether MPI can call us from its progress engine.
#if defined(OPEN_MPI) || (defined(MPICH_NUMVERSION) && MPICH_NUMVERSION >= 40300300)
#define HAS_PROGRESS_CALLBACK 1
#else
#define HAS_PROGRESS_CALLBACK 0
#endif

#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION == 4
#include <mpi-ext.h>
#endif

// clang-format off
#define TRANSFERS(X, c) \
  X(Send##c, 6)      X(Ssend##c, 6)      X(Bsend##c, 6)      X(Rsend##c, 6)      X(Recv##c, 7)      X(Mrecv##c, 5) \
  X(Isend##c, 7)     X(Issend##c, 7)     X(Ibsend##c, 7)     X(Irsend##c, 7)     X(Irecv##c, 7)     X(Imrecv##c, 5) \
  X(Send_init##c, 7) X(Ssend_init##c, 7) X(Bsend_init##c, 7) X(Rsend_init##c, 7) X(Recv_init##c, 7) \
  X(Sendrecv##c, 12) X(Sendrecv_replace##c, 9)
#define PROBES(X) X(Probe, 4) X(Mprobe, 5) X(Iprobe, 5) X(Improbe, 6)

// As F(X, c, blocking name, non-blocking name, and the numbers of arguments of those and of the persistent form).
#define EACH_COLLECTIVE(F, X, c) \
  F(X, c, Allreduce, Iallreduce, 6, 7, 8) \
  F(X, c, Reduce, Ireduce, 7, 8, 9) \
  F(X, c, Scan, Iscan, 6, 7, 8) \
  F(X, c, Exscan, Iexscan, 6, 7, 8) \
  F(X, c, Reduce_scatter, Ireduce_scatter, 6, 7, 8) \
  F(X, c, Reduce_scatter_block, Ireduce_scatter_block, 6, 7, 8) \
  F(X, c, Bcast, Ibcast, 5, 6, 7) \
  F(X, c, Gather, Igather, 8, 9, 10) \
  F(X, c, Gatherv, Igatherv, 9, 10, 11) \
  F(X, c, Scatter, Iscatter, 8, 9, 10) \
  F(X, c, Scatterv, Iscatterv, 9, 10, 11) \
  F(X, c, Allgather, Iallgather, 7, 8, 9) \
  F(X, c, Allgatherv, Iallgatherv, 8, 9, 10) \
  F(X, c, Alltoall, Ialltoall, 7, 8, 9) \
  F(X, c, Alltoallv, Ialltoallv, 9, 10, 11) \
  F(X, c, Alltoallw, Ialltoallw, 9, 10, 11) \
  F(X, c, Neighbor_allgather, Ineighbor_allgather, 7, 8, 9) \
  F(X, c, Neighbor_allgatherv, Ineighbor_allgatherv, 8, 9, 10) \
  F(X, c, Neighbor_alltoall, Ineighbor_alltoall, 7, 8, 9) \
  F(X, c, Neighbor_alltoallv, Ineighbor_alltoallv, 9, 10, 11) \
  F(X, c, Neighbor_alltoallw, Ineighbor_alltoallw, 9, 10, 11)
#define PLAIN_FORMS(X, c, name, iname, arity, iarity, parity) X(name##c, arity) X(iname##c, iarity)
#define PERSISTENT_FORM(X, c, name, iname, arity, iarity, parity) X(name##_init##c, parity)
#define COLLECTIVES(X, c) EACH_COLLECTIVE(PLAIN_FORMS, X, c)
#define PERSISTENT_COLLECTIVES(X, c) EACH_COLLECTIVE(PERSISTENT_FORM, X, c)

#ifdef FOR_EVERY_MPI
#define PERSISTENT(X, XX) \
  PERSISTENT_COLLECTIVES(X, ) X(Barrier_init, 3) PERSISTENT_COLLECTIVES(XX, ) XX(Barrier_init, 3)
#elif defined(OMPI_HAVE_MPI_EXT_PCOLLREQ) && OMPI_MAJOR_VERSION == 4
#define HAS_PERSISTENT_COLLECTIVES 1
#define PERSISTENT(X, XX) PERSISTENT_COLLECTIVES(XX, ) XX(Barrier_init, 3)
#elif OMPI_MAJOR_VERSION >= 5 || HAS_MPI(4, 0)
#define HAS_PERSISTENT_COLLECTIVES 1
#define PERSISTENT(X, XX) PERSISTENT_COLLECTIVES(X, ) X(Barrier_init, 3)
#else
#define HAS_PERSISTENT_COLLECTIVES 0
#define PERSISTENT(X, XX)
#endif

#if HAS_MPI(4, 0)
#define SINCE_4_0(X) COLLECTIVES(X, _c) PERSISTENT_COLLECTIVES(X, _c) TRANSFERS(X, _c)
#else
#define SINCE_4_0(X)
#endif

// Open MPI 5 has MPI_Comm_idup_with_info, though it reports MPI 3.1.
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

#define FUNCTIONS(X, XX) \
  X(Init, 2) X(Init_thread, 4) X(Finalize, 0) X(Alloc_mem, 3) X(Free_mem, 1) \
  X(Wait, 2) X(Waitall, 3) X(Waitany, 4) X(Waitsome, 5) \
  X(Test, 3) X(Testall, 4) X(Testany, 5) X(Testsome, 5) X(Request_get_status, 3) \
  X(Comm_dup, 2) X(Comm_dup_with_info, 3) X(Comm_split, 4) X(Comm_split_type, 5) \
  X(Comm_create, 3) X(Comm_create_group, 4) X(Intercomm_merge, 3) X(Cart_create, 6) X(Cart_sub, 3) \
  X(Graph_create, 6) X(Dist_graph_create, 9) X(Dist_graph_create_adjacent, 10) \
  X(Comm_idup, 3) IDUP_WITH_INFO(X) X(Comm_free, 1) X(Comm_disconnect, 1) \
  X(Start, 1) X(Startall, 2) X(Request_free, 1) X(Barrier, 1) X(Ibarrier, 2) \
  COLLECTIVES(X, ) PERSISTENT(X, XX) TRANSFERS(X, ) PROBES(X) SINCE_4_0(X) SINCE_4_1(X)
// clang-format on

#endif  // OFFRAMP_MPI_FUNCTIONS_H_
