// An in-place f32 sum in MPI, measured as `offramp bench` measures its own. Rank 0 prints the figures as JSON.
// Usage: allreduce BYTES ITERATIONS
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static float* data;
static int count, rank, size;

static double cpu_seconds(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_utime.tv_sec + usage.ru_stime.tv_sec + (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

static double across(MPI_Op op, double value) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, op, MPI_COMM_WORLD);
  return value;
}

static double average(double value) { return across(MPI_SUM, value) / size; }

static void blocking(void) { MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); }

static MPI_Request start(void) {
  MPI_Request request;
  MPI_Iallreduce(MPI_IN_PLACE, data, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, &request);
  return request;
}

static void nonblocking(void) {
  MPI_Request request = start();
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

// Leaves zeros, which stay finite however often they are summed.
static void check(void (*call)(void)) {
  for (int i = 0; i < count; i++) data[i] = i % 2053 + rank;
  call();
  for (int i = 0; i < count; i++) {
    if (data[i] == size * (i % 2053) + size * (size - 1) / 2) continue;
    fprintf(stderr, "wrong result on rank %d: element %d is %g\n", rank, i, data[i]);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  memset(data, 0, count * sizeof *data);
}

// Per call: the slowest rank's time, and the CPU per rank.
struct pure {
  double seconds, cpu_seconds;
};

static struct pure pure_phase(void (*call)(void), int iterations) {
  check(call);
  for (int i = 0; i <= iterations / 2; i++) call();
  MPI_Barrier(MPI_COMM_WORLD);
  double cpu = cpu_seconds(), seconds = MPI_Wtime();
  for (int i = 0; i < iterations; i++) call();
  seconds = MPI_Wtime() - seconds;
  cpu = cpu_seconds() - cpu;
  seconds = across(MPI_MAX, seconds / iterations);
  return (struct pure){seconds, average(cpu / iterations)};
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  count = argc == 3 ? atoll(argv[1]) / sizeof *data : 0;
  const int iterations = argc == 3 ? atoi(argv[2]) : 0;
  if (count < 1 || iterations < 1 || !(data = malloc(count * sizeof *data))) {
    fprintf(stderr, "usage: allreduce BYTES ITERATIONS, with BYTES from 4 to what memory holds\n");
    MPI_Abort(MPI_COMM_WORLD, 2);
  }

  const struct pure allreduce = pure_phase(blocking, iterations);
  const struct pure iallreduce = pure_phase(nonblocking, iterations);

  double overall = 0, compute = 0;
  for (int i = 0; i < iterations; i++) {
    MPI_Barrier(MPI_COMM_WORLD);
    const double began = MPI_Wtime();
    MPI_Request request = start();
    const double started = MPI_Wtime();
    double computed = started;
    while (computed - started < iallreduce.seconds) computed = MPI_Wtime();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    overall += MPI_Wtime() - began;
    compute += computed - started;
  }
  overall = average(overall / iterations);
  compute = average(compute / iterations);

  if (rank == 0) {
    printf("{\"allreduce\": {\"pureSeconds\": %g, \"hostCpuSecondsPerCall\": %g},\n", allreduce.seconds,
           allreduce.cpu_seconds);
    printf(" \"iallreduce\": {\"pureSeconds\": %g, \"hostCpuSecondsPerCall\": %g,\n", iallreduce.seconds,
           iallreduce.cpu_seconds);
    printf("  \"overallSeconds\": %g, \"computeSeconds\": %g}}\n", overall, compute);
  }
  free(data);
  return MPI_Finalize();
}
