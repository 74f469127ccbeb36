// An ordinary MPI program, for test/bench/mpi-shim.js. Rank 0 prints its figures as lines of JSON.
// Usage: mpi-shim steps BYTES ITERATIONS [ALLREDUCE_WORK ALLTOALL_WORK] | mpi-shim small
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int rank, size, count, iterations, exchanging;
static float *in, *out;

static double across(MPI_Op op, double value) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, op, MPI_COMM_WORLD);
  return value;
}

static int ascending(const void* a, const void* b) { return (*(double*)a > *(double*)b) - (*(double*)a < *(double*)b); }

static double median(double* values, int length) {
  qsort(values, length, sizeof *values, ascending);
  return values[length / 2];
}

static MPI_Request start(void) {
  MPI_Request request;
  if (exchanging) {
    MPI_Ialltoall(in, count / size, MPI_FLOAT, out, count / size, MPI_FLOAT, MPI_COMM_WORLD, &request);
  } else {
    MPI_Iallreduce(in, out, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, &request);
  }
  return request;
}

static void check(void) {
  for (int i = 0, block = count / size; i < count; i++) {
    const float sum = size * (i % 2053) + size * (size - 1) / 2,
                swapped = (rank * block + i % block) % 2053 + i / block;
    if (out[i] == (exchanging ? swapped : sum)) continue;
    fprintf(stderr, "wrong result on rank %d: element %d is %g\n", rank, i, out[i]);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  memset(out, 0, count * sizeof *out);
}

static void spin(double seconds) {
  for (const double end = MPI_Wtime() + seconds; MPI_Wtime() < end;) continue;
}

static void work(double rounds) {
  for (volatile long left = rounds; left > 0;) left--;
}

// Means over ranks and iterations, in seconds.
struct times {
  double overall, compute;
};

// Start, compute, wait.
static struct times phase(void (*compute)(double), double amount) {
  struct times total = {0, 0};
  for (int i = 0; i < iterations; i++) {
    MPI_Barrier(MPI_COMM_WORLD);
    const double began = MPI_Wtime();
    MPI_Request request = start();
    const double started = MPI_Wtime();
    compute(amount);
    total.compute += MPI_Wtime() - started;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    total.overall += MPI_Wtime() - began;
  }
  check();
  const double calls = size * iterations;
  return (struct times){across(MPI_SUM, total.overall) / calls, across(MPI_SUM, total.compute) / calls};
}

// From the first rank's start to the last one's end, with ranks that may share a core.
static double span(int communicating, double rounds) {
  MPI_Barrier(MPI_COMM_WORLD);
  const double began = MPI_Wtime();
  for (int i = 0; i < iterations; i++) {
    MPI_Request request = communicating ? start() : MPI_REQUEST_NULL;
    work(rounds);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  const double seconds = across(MPI_MAX, MPI_Wtime() - began) / iterations;
  if (communicating) check();
  return seconds;
}

// With no `rounds`, the work of a step is set to last as long as the call alone. Returns it.
static double measure(const char* memory, double rounds) {
  for (int i = 0; i < count; i++) in[i] = i % 2053 + rank;
  span(1, 0);
  const double pure = phase(spin, 0).overall;
  const struct times overlapped = phase(spin, pure);
  if (rounds == 0) rounds = 2e6 * pure / span(0, 2e6);
  const double step = span(1, rounds);
  if (rank == 0) {
    printf("{\"call\": \"%s\", \"memory\": \"%s\", \"pureSeconds\": %g, \"overallSeconds\": %g, ",
           exchanging ? "MPI_Ialltoall" : "MPI_Iallreduce", memory, pure, overlapped.overall);
    printf("\"computeSeconds\": %g, \"stepSeconds\": %g, \"work\": %.0f}\n", overlapped.compute, step, rounds);
  }
  return rounds;
}

static void steps(char** work_given) {
  const size_t bytes = count * sizeof *in;
  for (exchanging = 0; exchanging < 2; exchanging++) {
    MPI_Alloc_mem(bytes, MPI_INFO_NULL, &in);
    MPI_Alloc_mem(bytes, MPI_INFO_NULL, &out);
    const double rounds = measure("MPI_Alloc_mem", work_given ? atof(work_given[exchanging]) : 0);
    MPI_Free_mem(in);
    MPI_Free_mem(out);
    in = malloc(bytes);
    out = malloc(bytes);
    measure("malloc", rounds);
    free(in);
    free(out);
  }
}

struct functions {
  __typeof__(MPI_Allreduce)* allreduce;
  __typeof__(MPI_Iallreduce)* iallreduce;
  __typeof__(MPI_Ialltoallv)* ialltoallv;
  __typeof__(MPI_Wait)* wait;
  __typeof__(MPI_Waitall)* waitall;
};

static double small_batch(int kind, const struct functions* mpi) {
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
    } else if (kind == 2) {
      mpi->ialltoallv(sent, ones, offsets, MPI_INT, received, ones, offsets, MPI_INT, MPI_COMM_WORLD, pending);
      mpi->wait(pending, MPI_STATUS_IGNORE);
    } else {
      MPI_Irecv(&result, 1, MPI_DOUBLE, rank ^ 1, 0, MPI_COMM_WORLD, &pending[0]);
      MPI_Isend(&value, 1, MPI_DOUBLE, rank ^ 1, 0, MPI_COMM_WORLD, &pending[1]);
      mpi->waitall(2, pending, MPI_STATUSES_IGNORE);
    }
  }
  return (MPI_Wtime() - began) / kCalls;
}

// Calls that the shim passes through. Two runs differ by more than it costs, so one run alternates between the
// functions that the program was given and those of MPI's own library.
static void small(void) {
  enum { kBatches = 201 };
  const char* const names[] = {"MPI_Allreduce", "MPI_Iallreduce, MPI_Wait", "MPI_Ialltoallv, MPI_Wait",
                               "MPI_Irecv, MPI_Isend, MPI_Waitall"};
  Dl_info home;
  dladdr(dlsym(RTLD_DEFAULT, "PMPI_Send"), &home);
  void* library = dlopen(home.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  const struct functions given = {MPI_Allreduce, MPI_Iallreduce, MPI_Ialltoallv, MPI_Wait, MPI_Waitall};
  const struct functions own = {dlsym(library, "MPI_Allreduce"), dlsym(library, "MPI_Iallreduce"),
                                dlsym(library, "MPI_Ialltoallv"), dlsym(library, "MPI_Wait"),
                                dlsym(library, "MPI_Waitall")};
  if (given.wait == own.wait) MPI_Abort(MPI_COMM_WORLD, 2);
  for (int kind = 0; kind < 4; kind++) {
    double plain[kBatches], shim[kBatches];
    for (int i = 0; i < kBatches; i++) plain[i] = small_batch(kind, &own), shim[i] = small_batch(kind, &given);
    if (rank != 0) continue;
    printf("{\"call\": \"%s\", \"plainSeconds\": %g, \"shimSeconds\": %g}\n", names[kind], median(plain, kBatches),
           median(shim, kBatches));
  }
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (strcmp(argv[1], "small") == 0) {
    small();
  } else {
    count = atoll(argv[2]) / sizeof *in / size * size;
    iterations = atoi(argv[3]);
    steps(argc > 5 ? argv + 4 : NULL);
  }
  return MPI_Finalize();
}
