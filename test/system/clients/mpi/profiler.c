// A profiler to link into trouble.c. With BY_DLSYM, it finds MPI's functions without their PMPI_ names.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

#ifdef BY_DLSYM
#define NEXT(name) ((__typeof__(name)*)dlsym(RTLD_NEXT, #name))
#else
#define NEXT(name) P##name
#endif

static int starts, waits, duplicates;

int MPI_Iallreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm,
                   MPI_Request* request) {
  starts++;
  return NEXT(MPI_Iallreduce)(in, out, count, type, op, comm, request);
}

int MPI_Wait(MPI_Request* request, MPI_Status* status) { return waits++, NEXT(MPI_Wait)(request, status); }

int MPI_Comm_dup(MPI_Comm comm, MPI_Comm* made) { return duplicates++, NEXT(MPI_Comm_dup)(comm, made); }

int MPI_Finalize(void) {
  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) printf("profiled: %d starts, %d waits, %d duplicates\n", starts, waits, duplicates);
  return NEXT(MPI_Finalize)();
}
