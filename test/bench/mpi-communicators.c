// What a communicator costs under the shim, for test/bench/mpi-communicators.js. Rank 0 prints lines of JSON.
// Usage: mpi-communicators COUNT
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { kFloats = 64 * 1024, kFirstCalls = 101, kBatches = 5 };

static int rank, size;
static void* library;

// MPI's own, or else the one that the program was given.
#define PICK(function) (own ? (__typeof__(function)*)dlsym(library, #function) : function)

static int ascending(const void* a, const void* b) { return (*(double*)a > *(double*)b) - (*(double*)a < *(double*)b); }

static double median(double* values, int length) {
  qsort(values, length, sizeof *values, ascending);
  return values[length / 2];
}

// Seconds on the slowest rank.
static double time_call(MPI_Comm comm) {
  static float values[kFloats];
  MPI_Request request;
  MPI_Barrier(MPI_COMM_WORLD);
  const double began = MPI_Wtime();
  MPI_Iallreduce(MPI_IN_PLACE, values, kFloats, MPI_FLOAT, MPI_SUM, comm, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  double seconds = MPI_Wtime() - began;
  // A rank that spins in MPI would take the core from one that has yet to finish.
  usleep(10000);
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds;
}

static void report_calls(const char* name, double first, double second) {
  if (rank == 0) printf("{\"call\": \"%s\", \"firstSeconds\": %g, \"secondSeconds\": %g}\n", name, first, second);
}

static void measure_first_calls(void) {
  double firsts[kFirstCalls], seconds[kFirstCalls];
  for (int i = 0; i < kFirstCalls; i++) {
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, 0, (rank + i) % size, &comm);
    firsts[i] = time_call(comm);
    seconds[i] = time_call(comm);
    MPI_Comm_free(&comm);
  }
  report_calls("the job's first", firsts[0], seconds[0]);
  report_calls("the median", median(firsts, kFirstCalls), median(seconds, kFirstCalls));
}

enum { kDup, kIdup, kSplit, kSplitType, kCreate, kCreateGroup, kCart, kCartSub, kGraph, kAdjacent, kMerge, kKinds };
static const char* const kNames[] = {
    "Comm_dup",          "Comm_idup",   "Comm_split", "Comm_split_type", "Comm_create",
    "Comm_create_group", "Cart_create", "Cart_sub",   "Graph_create",    "Dist_graph_create_adjacent",
    "Intercomm_merge"};

#define REPEAT(function, ...)                                                      \
  do {                                                                             \
    __typeof__(function)* const construct = PICK(function);                        \
    for (MPI_Comm* made = all; made < all + count; made++) construct(__VA_ARGS__); \
  } while (0)

// Seconds to make and free `count`. The shim knows nothing of a parent from MPI's own function, nor of its duplicates.
static double time_batch(int kind, int own, int count) {
  MPI_Comm all[count], parent, half, inter;
  MPI_Group everyone;
  MPI_Request request;
  const int dimensions[] = {size, 1}, periods[] = {0, 0}, kept[] = {1, 0}, one = 1;
  const int next = (rank + 1) % size, previous = (rank + size - 1) % size;
  int ends[size], edges[size];
  for (int i = 0; i < size; i++) ends[i] = i + 1, edges[i] = (i + 1) % size;
  PICK(MPI_Cart_create)(MPI_COMM_WORLD, 2, dimensions, periods, 0, &parent);
  MPI_Comm_group(parent, &everyone);
  MPI_Comm_split(MPI_COMM_WORLD, rank & 1, 0, &half);
  MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, !(rank & 1), 0, &inter);
  __typeof__(MPI_Wait)* const wait = PICK(MPI_Wait);
  __typeof__(MPI_Comm_free)* const free_comm = PICK(MPI_Comm_free);
  MPI_Barrier(parent);

  const double began = MPI_Wtime();
  if (kind == kDup) REPEAT(MPI_Comm_dup, parent, made);
  for (int i = 0; kind == kIdup && i < count; i++)
    MPI_Comm_idup(parent, &all[i], &request), wait(&request, MPI_STATUS_IGNORE);
  if (kind == kSplit) REPEAT(MPI_Comm_split, parent, 0, -rank, made);
  if (kind == kSplitType) REPEAT(MPI_Comm_split_type, parent, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, made);
  if (kind == kCreate) REPEAT(MPI_Comm_create, parent, everyone, made);
  if (kind == kCreateGroup) REPEAT(MPI_Comm_create_group, parent, everyone, 0, made);
  if (kind == kCart) REPEAT(MPI_Cart_create, parent, 2, dimensions, periods, 0, made);
  if (kind == kCartSub) REPEAT(MPI_Cart_sub, parent, kept, made);
  if (kind == kGraph) REPEAT(MPI_Graph_create, parent, size, ends, edges, 0, made);
  if (kind == kAdjacent)
    REPEAT(MPI_Dist_graph_create_adjacent, parent, 1, &previous, &one, 1, &next, &one, MPI_INFO_NULL, 0, made);
  if (kind == kMerge) REPEAT(MPI_Intercomm_merge, inter, rank & 1, made);
  for (int i = 0; i < count; i++) free_comm(&all[i]);
  MPI_Barrier(parent);
  const double seconds = MPI_Wtime() - began;

  MPI_Group_free(&everyone);
  MPI_Comm_free(&inter);
  MPI_Comm_free(&half);
  MPI_Comm_free(&parent);
  return seconds;
}

// Two runs differ by more than the shim costs, so one run alternates.
static void measure_constructors(int count) {
  for (int kind = 0; kind < kKinds; kind++) {
    double seconds[2][kBatches];
    for (int batch = 0; batch < 2 * kBatches; batch++) {
      const int own = (batch + 1) / 2 % 2;
      seconds[own][batch / 2] = time_batch(kind, own, count);
    }
    if (rank != 0) continue;
    printf("{\"constructor\": \"MPI_%s\", \"plainSeconds\": %g, \"shimSeconds\": %g}\n", kNames[kind],
           median(seconds[1], kBatches), median(seconds[0], kBatches));
  }
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  Dl_info home;
  dladdr(dlsym(RTLD_DEFAULT, "PMPI_Comm_rank"), &home);
  library = dlopen(home.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  if (dlsym(library, "MPI_Wait") == dlsym(RTLD_DEFAULT, "MPI_Wait")) MPI_Abort(MPI_COMM_WORLD, 2);
  measure_first_calls();
  measure_constructors(atoi(argv[1]));
  return MPI_Finalize();
}
