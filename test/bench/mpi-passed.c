// What the shim adds to calls that it passes to MPI, for test/bench/mpi-shim.js. Rank 0 of two prints lines of JSON.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int rank;
static MPI_Comm duplicate;

static int ascending(const void* a, const void* b) { return (*(double*)a > *(double*)b) - (*(double*)a < *(double*)b); }

static double median(double* values, int length) {
  qsort(values, length, sizeof *values, ascending);
  return values[length / 2];
}

struct functions {
  __typeof__(MPI_Allreduce)* allreduce;
  __typeof__(MPI_Iallreduce)* iallreduce;
  __typeof__(MPI_Ialltoallv)* ialltoallv;
  __typeof__(MPI_Wait)* wait;
  __typeof__(MPI_Waitall)* waitall;
};

static double batch(int kind, const struct functions* mpi) {
  enum { kCalls = 50 };
  double value = 1, result;
  const int ones[] = {1, 1}, offsets[] = {0, 1}, sent[] = {1, 2};
  int received[2];
  const double began = MPI_Wtime();
  for (int i = 0; i < kCalls; i++) {
    MPI_Request pending[2];
    if (kind == 0) {
      mpi->allreduce(&value, &result, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    } else if (kind == 1) {
      mpi->iallreduce(&value, &result, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, pending);
      mpi->wait(pending, MPI_STATUS_IGNORE);
    } else if (kind <= 3) {
      const MPI_Comm comm = kind == 2 ? MPI_COMM_WORLD : duplicate;
      mpi->ialltoallv(sent, ones, offsets, MPI_INT, received, ones, offsets, MPI_INT, comm, pending);
      mpi->wait(pending, MPI_STATUS_IGNORE);
    } else {
      MPI_Irecv(&result, 1, MPI_DOUBLE, rank ^ 1, 0, MPI_COMM_WORLD, &pending[0]);
      MPI_Isend(&value, 1, MPI_DOUBLE, rank ^ 1, 0, MPI_COMM_WORLD, &pending[1]);
      mpi->waitall(2, pending, MPI_STATUSES_IGNORE);
    }
  }
  return (MPI_Wtime() - began) / kCalls;
}

// Two runs differ by more than the shim costs, so one run alternates between the
// functions that the program was given and those of MPI's own library.
static void measure(void) {
  enum { kBatches = 201 };
  const char* const names[] = {"MPI_Allreduce", "MPI_Iallreduce, MPI_Wait", "MPI_Ialltoallv, MPI_Wait",
                               "The same on a duplicate", "MPI_Irecv, MPI_Isend, MPI_Waitall"};
  Dl_info home;
  dladdr(dlsym(RTLD_DEFAULT, "PMPI_Comm_rank"), &home);
  void* library = dlopen(home.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  const struct functions given = {MPI_Allreduce, MPI_Iallreduce, MPI_Ialltoallv, MPI_Wait, MPI_Waitall};
  const struct functions own = {dlsym(library, "MPI_Allreduce"), dlsym(library, "MPI_Iallreduce"),
                                dlsym(library, "MPI_Ialltoallv"), dlsym(library, "MPI_Wait"),
                                dlsym(library, "MPI_Waitall")};
  if (given.wait == own.wait) MPI_Abort(MPI_COMM_WORLD, 2);
  for (int kind = 0; kind < 5; kind++) {
    double plain[kBatches], shim[kBatches];
    for (int i = 0; i < kBatches; i++) plain[i] = batch(kind, &own), shim[i] = batch(kind, &given);
    if (rank != 0) continue;
    printf("{\"call\": \"%s\", \"plainSeconds\": %g, \"shimSeconds\": %g}\n", names[kind], median(plain, kBatches),
           median(shim, kBatches));
  }
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_dup(MPI_COMM_WORLD, &duplicate);
  measure();
  return MPI_Finalize();
}
