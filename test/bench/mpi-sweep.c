// Times collectives through the shim and past it, for test/bench/mpi-sweep.js. Rank 0 prints a line of JSON for each.
// Usage: mpi-sweep SECONDS FEWEST_CALLS CALL:BYTES...
#define _GNU_SOURCE
#include <dlfcn.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define FUNCTIONS(X) \
  X(Comm_dup)        \
  X(Comm_free)       \
  X(Barrier)         \
  X(Wait)            \
  X(Allreduce)       \
  X(Iallreduce) X(Bcast) X(Ibcast) X(Allgather) X(Iallgather) X(Alltoall) X(Ialltoall) X(Alltoallv) X(Ialltoallv)

// One way to call MPI, with a communicator that only it uses.
struct side {
#define DECLARE(name) __typeof__(MPI_##name)* name;
  FUNCTIONS(DECLARE)
  MPI_Comm comm;
};

enum { kAllreduceFloat, kAllreduceInt, kBcast, kAllgather, kAlltoall, kAlltoallv, kKinds };
static const char* const kNames[] = {"allreduce-float", "allreduce-int", "bcast", "allgather", "alltoall", "alltoallv"};
enum { kRanks = 2, kFewestPairs = 24, kMostPairs = 4096 };
// Shorter than the machine's slow spells, so that those fall on both sides. Long beside the barrier that ends a block.
static const double kBlockSeconds = 0.0005;

static struct side plain, given;
static int rank, kind, nonblocking, count;
static float *in, *out;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

#define COLLECTIVE(blocking_name, nonblocking_name, ...)                   \
  (nonblocking ? side->nonblocking_name(__VA_ARGS__, side->comm, &request) \
               : side->blocking_name(__VA_ARGS__, side->comm))

static void call(const struct side* side) {
  const int part = count / kRanks, counts[kRanks] = {part, part}, offsets[kRanks] = {0, part};
  const MPI_Datatype type = kind == kAllreduceInt ? MPI_INT : MPI_FLOAT;
  MPI_Request request;
  if (kind <= kAllreduceInt) COLLECTIVE(Allreduce, Iallreduce, in, out, count, type, MPI_SUM);
  if (kind == kBcast) COLLECTIVE(Bcast, Ibcast, rank == 0 ? in : out, count, type, 0);
  if (kind == kAllgather) COLLECTIVE(Allgather, Iallgather, in, part, type, out, part, type);
  if (kind == kAlltoall) COLLECTIVE(Alltoall, Ialltoall, in, part, type, out, part, type);
  if (kind == kAlltoallv) COLLECTIVE(Alltoallv, Ialltoallv, in, counts, offsets, type, out, counts, offsets, type);
  if (nonblocking) side->Wait(&request, MPI_STATUS_IGNORE);
}

// Returns the time at which this rank knows that all have finished.
static double run_block(const struct side* side, int calls) {
  for (int i = 0; i < calls; i++) call(side);
  plain.Barrier(MPI_COMM_WORLD);
  return now();
}

// Returns the time of a call. Only plain MPI is warmed up: every call that the shim sees is timed, trials included.
static double warm_up(void) {
  for (int calls = 1;; calls *= 2) {
    // The least of several, as one stall would leave blocks so short that their barriers hid the shim's cost.
    double least = INFINITY, began = run_block(&plain, 0);
    for (int i = 0; i < 3; i++) {
      const double ended = run_block(&plain, calls);
      if (ended - began < least) least = ended - began;
      began = ended;
    }
    plain.Allreduce(MPI_IN_PLACE, &least, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (least >= kBlockSeconds) return least / calls;
  }
}

static int clamp(double value, int least, int most) { return value < least ? least : value > most ? most : value; }

// Which side goes first in a pair has no period, so that nothing periodic in MPI or the kernel favours one.
static int is_given(int block) { return __builtin_parity(block); }

static void print_blocks(const char* name, int of_given, const double* ends, int blocks) {
  const char* separator = "";
  printf(", \"%s\": [", name);
  for (int block = 0; block < blocks; block++) {
    if (is_given(block) == of_given) printf("%s%g", separator, ends[block + 1] - ends[block]), separator = ",";
  }
  printf("]");
}

static void measure(const char* cell, double seconds, int fewest_calls) {
  static double ends[2 * kMostPairs + 1];
  plain.Comm_dup(MPI_COMM_WORLD, &plain.comm);
  given.Comm_dup(MPI_COMM_WORLD, &given.comm);
  const double each = warm_up();
  const int calls = clamp(kBlockSeconds / each, 1, 1 << 20);
  const int fewest_pairs = clamp((fewest_calls + calls - 1) / calls, kFewestPairs, kMostPairs);
  const int blocks = 2 * clamp(seconds / (2 * calls * each), fewest_pairs, kMostPairs);
  ends[0] = run_block(&plain, 0);
  for (int block = 0; block < blocks; block++) ends[block + 1] = run_block(is_given(block) ? &given : &plain, calls);
  // The ranks share a clock and a core. The first to leave a barrier starts the next block before the other can look.
  plain.Allreduce(MPI_IN_PLACE, ends, blocks + 1, MPI_DOUBLE, MPI_MIN, MPI_COMM_WORLD);
  plain.Comm_free(&plain.comm);
  given.Comm_free(&given.comm);
  if (rank != 0) return;
  printf("{\"cell\": \"%s\", \"calls\": %d", cell, calls * blocks / 2);
  print_blocks("plain", 0, ends, blocks);
  print_blocks("shim", 1, ends, blocks);
  printf("}\n");
  fflush(stdout);
}

// A non-blocking call's name starts with "i". BYTES is the size of the larger buffer.
static void select_cell(const char* cell) {
  char name[32] = "";
  long bytes = 0;
  nonblocking = cell[0] == 'i';
  sscanf(cell + nonblocking, "%31[^:]:%ld", name, &bytes);
  for (kind = 0; kind < kKinds && strcmp(name, kNames[kind]) != 0;) kind++;
  if (kind == kKinds) fprintf(stderr, "%s is not CALL:BYTES\n", cell), MPI_Abort(MPI_COMM_WORLD, 2);
  if (bytes / (long)sizeof *in == count) return;
  count = bytes / sizeof *in;
  in = realloc(in, bytes);
  out = realloc(out, bytes);
  for (int i = 0; i < count; i++) in[i] = out[i] = i % 2053 + rank;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  Dl_info home;
  dladdr(dlsym(RTLD_DEFAULT, "PMPI_Comm_rank"), &home);
  void* library = dlopen(home.dli_fname, RTLD_NOW | RTLD_NOLOAD);
#define FIND(name) plain.name = dlsym(library, "MPI_" #name), given.name = MPI_##name;
  FUNCTIONS(FIND)
  if (getenv("LD_PRELOAD") && plain.Wait == given.Wait) {
    fprintf(stderr, "cannot tell the shim's functions from MPI's\n");
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  for (int i = 3; i < argc; i++) select_cell(argv[i]), measure(argv[i], atof(argv[1]), atoi(argv[2]));
  return MPI_Finalize();
}
