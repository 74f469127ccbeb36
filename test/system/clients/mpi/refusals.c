// Calls that only some ranks can offload. They must go to MPI on all, whatever else the ranks are doing.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cases.h"

enum { kCount = 512 };

static MPI_Comm fresh(void) {
  MPI_Comm comm;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  return comm;
}

// Refused, offloaded and small calls are pending together. Their datatype and counts are gone before they start.
static void interleaved(void) {
  const MPI_Comm comm = fresh();
  enum { kCalls = 90 };
  double* data[kCalls];
  MPI_Request pending[kCalls];
  unsigned seed = 11;
  if (rank == 0) usleep(100000);
  for (int i = 0; i < kCalls; i++) {
    // Every third of a kind is offloaded, so there is no run of refusals.
    const int refuser = i / 2 % 3 == 0 ? -1 : rand_r(&seed) % size;
    data[i] = take_doubles(2 * kCount, rank == refuser ? kDevice : kOrdinary);
    refuser < 0 ? offloaded++ : passed++;
    MPI_Datatype strided;
    MPI_Type_vector(kCount, 1, 2, MPI_DOUBLE, &strided);
    MPI_Type_commit(&strided);
    if (i & 1) MPI_Ibcast(data[i], 1, strided, i % size, comm, &pending[i]);
    if (~i & 1) MPI_Iallreduce(MPI_IN_PLACE, data[i], kCount, MPI_DOUBLE, MPI_SUM, comm, &pending[i]);
    MPI_Type_free(&strided);
    int sum = i;
    if (i % 7 == 0) RUN(passed, MPI_Iallreduce, MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
    require(sum == (i % 7 ? i : i * size), "a small call is matched with its like");
  }
  for (int i = 0; i < kCalls; i++) finish(&pending[rank & 1 ? i : kCalls - 1 - i]);
  static double all[kCalls][2 * kCount];
  for (int i = 0; i < kCalls; i++) memcpy(all[i], data[i], sizeof all[i]);
  record(all, sizeof all, "interleaved");
}

// The last is a barrier. The shim can act inside it only from MPI's progress engine, or from a thread of its own.
static int ways(void) {
  int level;
  MPI_Query_thread(&level);
#if !defined(OPEN_MPI) && MPICH_NUMVERSION < 40300300
  if (level != MPI_THREAD_MULTIPLE) return 9;
#endif
  return 10;
}

static void block(int way, MPI_Comm comm) {
  enum { kLarge = 1 << 20 };
  static char large[kLarge];
  const int other = !rank;
  int value = rank, found = 0;
  MPI_Message message;
  MPI_Request request;
  MPI_Status status;
  if (way == 9) MPI_Barrier(comm);
  if (way == 9 || rank > 1) return;
  if (way == 0) MPI_Sendrecv(&rank, 1, MPI_INT, other, 5, &value, 1, MPI_INT, other, 5, comm, &status);
  if (way == 1) MPI_Sendrecv_replace(&value, 1, MPI_INT, other, 5, other, MPI_ANY_TAG, comm, &status);
  if (way == 2 && rank == 0) MPI_Ssend(large, 1, MPI_CHAR, other, 5, comm);
  if (way == 3 && rank == 0) MPI_Send(large, kLarge, MPI_CHAR, other, 5, comm);
  if (way == 2 || way == 3) return (void)(rank == 1 && MPI_Recv(large, kLarge, MPI_CHAR, other, 5, comm, &status));
  if (way > 3 && rank == 1) return (void)MPI_Send(&value, 1, MPI_INT, other, 5, comm);
  if (way == 4) MPI_Probe(other, 5, comm, &status);
  while (way == 5 && !found) MPI_Iprobe(other, 5, comm, &found, &status);
  if (way >= 4 && way <= 6) MPI_Recv(&value, 1, MPI_INT, other, MPI_ANY_TAG, comm, &status);
  if (way == 7) MPI_Mprobe(other, 5, comm, &message, &status), MPI_Mrecv(&value, 1, MPI_INT, &message, &status);
  if (way == 8) MPI_Irecv(&value, 1, MPI_INT, other, 5, comm, &request), MPI_Wait(&request, &status);
  require(value == other && status.MPI_SOURCE == other && status.MPI_TAG == 5, "a message arrives, with its status");
}

// Rank 0 is blocked in MPI by the time that rank 1 refuses, and stays so until rank 1 has finished the call.
static void blocked(int way) {
  MPI_Comm comm = fresh();
  double* data = take_doubles(kCount, rank == 1 ? kDevice : kOrdinary);
  MPI_Request request;
  if (rank == 1) usleep(30000);
  MPI_Iallreduce(MPI_IN_PLACE, data, kCount, MPI_DOUBLE, MPI_SUM, comm, &request);
  passed++;
  if (rank != 0) finish(&request);
  block(way, comm);
  finish(&request);
  record(data, kCount * sizeof *data, "blocked %d", way);
}

// Each rank exchanges `count` elements with each, but for `idle`, which has nothing.
static void exchange(MPI_Comm comm, int count, int idle, int* counter) {
  int counts[size], offsets[size];
  double *in = take_doubles(size * count, kOrdinary), *out = take_doubles(size * count, kOrdinary);
  for (int i = 0; i < size; i++) counts[i] = i == idle || rank == idle ? 0 : count, offsets[i] = i * count;
  RUN((*counter), MPI_Ialltoallv, in, counts, offsets, MPI_DOUBLE, out, counts, offsets, MPI_DOUBLE, comm);
  record(out, size * count * sizeof *out, "alltoallv of %d", count);
  free(in);
  free(out);
}

static void alltoallv_sizes(void) {
  MPI_Comm comm = fresh();
  // The first four ask for no group.
  for (int i = 0; i < 6; i++) exchange(comm, 1, -1, &passed), exchange(comm, kCount, -1, i < 2 ? &passed : &offloaded);
  exchange(comm, kCount, size - 1, &passed);
  // That is the first of four refusals, after which 16 calls are not offered.
  for (int i = 0; i < 3; i++) exchange(comm, 1, -1, &passed);
  for (int i = 0; i < 16; i++) exchange(comm, kCount, -1, &passed);
  exchange(comm, kCount, -1, &offloaded);
}

// Rank 0 starts more refused calls than an agent remembers, before rank 1 starts any.
static void far_ahead(void) {
  enum { kCalls = 4200, kSmallCount = 128 };
  MPI_Comm comm = fresh();
  double* data = take_doubles(kCalls * kSmallCount, rank == 0 ? kDevice : kOrdinary);
  static MPI_Request pending[kCalls];
  if (rank == 1) MPI_Recv(NULL, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
  for (int i = 0; i < kCalls; i++, passed++) {
    MPI_Ibcast(data + i * kSmallCount, kSmallCount, MPI_DOUBLE, 0, comm, &pending[i]);
  }
  if (rank == 0) MPI_Send(NULL, 0, MPI_INT, 1, 0, comm);
  for (int i = 0; i < kCalls; i++) finish(&pending[i]);
  record(data, kCalls * kSmallCount * sizeof *data, "far ahead");
}

// The shim must not change where the error of a blocking receive goes.
static void truncated(void) {
  MPI_Comm comm = fresh();
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  double* data = take_doubles(kCount, kOrdinary);
  MPI_Request request;
  int two[2] = {0}, error = MPI_ERR_TRUNCATE;
  if (rank == 1) MPI_Ssend(two, 2, MPI_INT, 0, 0, comm);
  MPI_Iallreduce(MPI_IN_PLACE, data, kCount, MPI_DOUBLE, MPI_SUM, comm, &request);
  offloaded++;
  if (rank == 0) MPI_Error_class(MPI_Recv(two, 1, MPI_INT, 1, 0, comm, MPI_STATUS_IGNORE), &error);
  require(error == MPI_ERR_TRUNCATE, "a receive returns its error");
  finish(&request);
  free(data);
}

// Rank 1 refuses the first call of a communicator, which may be gone there before its group has formed.
static void short_lived(void) {
  for (int i = 0; i < 10; i++) {
    MPI_Comm comm = fresh();
    double* data = take_doubles(kCount, rank == 1 ? kDevice : kOrdinary);
    RUN(passed, MPI_Ibcast, data, kCount, MPI_DOUBLE, 1, comm);
    MPI_Comm_free(&comm);
    record(data, kCount * sizeof *data, "short-lived");
  }
}

// The program has freed the communicator by the time that MPI has to run its call.
static void freed(void) {
  MPI_Comm comm = fresh();
  double* data = take_doubles(kCount, rank == 1 ? kDevice : kOrdinary);
  MPI_Request request;
  if (rank == 1) MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Iallreduce(MPI_IN_PLACE, data, kCount, MPI_DOUBLE, MPI_SUM, comm, &request);
  passed++;
  if (may_free_with_calls_pending()) MPI_Comm_free(&comm);
  if (rank == 0) MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
  finish(&request);
  record(data, kCount * sizeof *data, "freed");
}

// Two pending calls write the same bytes. MPI forbids that and allows it in practice, and the library refuses it.
static void overlapping(void) {
  const MPI_Comm comm = fresh();
  const int root = size - 1;
  double* data = take_doubles(kCount, kOrdinary);
  MPI_Request pending[2];
  for (int from = 0; rank == root && from < root; from++) MPI_Recv(NULL, 0, MPI_INT, from, 0, comm, MPI_STATUS_IGNORE);
  for (int i = 0; i < 2; i++) MPI_Ibcast(data, kCount, MPI_DOUBLE, root, comm, &pending[i]);
  if (rank != root) MPI_Send(NULL, 0, MPI_INT, root, 0, comm);
  offloaded++, passed++;
  for (int i = 0; i < 2; i++) finish(&pending[i]);
  record(data, kCount * sizeof *data, "overlapping");
  free(data);
}

void refusals(void) {
  overlapping();
  interleaved();
  for (int way = 0; way < ways(); way++) blocked(way);
  truncated();
  alltoallv_sizes();
  far_ahead();
  short_lived();
  freed();
}
