// Usage: careless NAME [PID]. Programs that run on plain MPI, and that a trial of the DPUs must not break.
#define _GNU_SOURCE
#include <mpi.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { kCount = 1 << 17, kCalls = 60 };

static int rank, size, in[2 * kCount], out[2 * kCount];

// By the shim's clock every call is slow, so it tries the DPUs at once.
int clock_gettime(clockid_t clock, struct timespec* now) {
  static time_t seconds;
  if (clock != CLOCK_MONOTONIC_RAW) return syscall(SYS_clock_gettime, clock, now);
  *now = (struct timespec){++seconds, 0};
  return 0;
}

// The root has room for more than is sent.
static void roomy(void) {
  MPI_Gatherv(in, kCount - 1, MPI_INT, out, (int[]){kCount - 1, kCount}, (int[]){0, kCount}, MPI_INT, 0,
              MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);
}

// The last rank has no neighbours, and skips the calls, as PETSc's do.
static void isolated(void) {
  static MPI_Comm comm = MPI_COMM_NULL;
  const int other = !rank, degree = rank < 2;
  if (comm == MPI_COMM_NULL) {
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, degree, &other, MPI_UNWEIGHTED, degree, &other, MPI_UNWEIGHTED,
                                   MPI_INFO_NULL, 0, &comm);
  }
  MPI_Request request = MPI_REQUEST_NULL;
  if (degree) MPI_Ineighbor_alltoall(in, kCount, MPI_INT, out, kCount, MPI_INT, comm, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

// Rank 1 has nothing to add, and skips the call.
static void skipping(void) {
  if (rank == 0) MPI_Gatherv(in, 4, MPI_INT, out, (int[]){4, 0}, (int[]){0, 4}, MPI_INT, 0, MPI_COMM_WORLD);
  MPI_Allreduce(in, out + 4, 64, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

// Rank 1 gives the size of its buffer, and not that of the data.
static void capacity(void) {
  MPI_Bcast(rank == 0 ? in : out, rank == 0 ? 100 : kCount, MPI_INT, 0, MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);
}

// The root waits for a message that rank 1 sends after its small part of the call.
static void eager(void) {
  if (rank == 0) MPI_Recv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Gatherv(in, rank ? 4 : kCount, MPI_INT, out, (int[]){kCount, 4}, (int[]){0, kCount}, MPI_INT, 0, MPI_COMM_WORLD);
  if (rank == 1) MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);
}

// Rank 1's part is small, so it may reach MPI_Finalize while the root is many votes behind.
static void finishing(void) {
  MPI_Request request;
  MPI_Igatherv(in, rank ? 4 : kCount, MPI_INT, out, (int[]){kCount, 4}, (int[]){0, kCount}, MPI_INT, 0, MPI_COMM_WORLD,
               &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (rank == 0) usleep(5000);
}

static int count_deletion(MPI_Comm comm, int key, void* value, void* state) { return out[kCount]++, MPI_SUCCESS; }

// A communicator is freed just as its first vote starts, and its callbacks must run at once.
static void freeing(void) {
  static int turn;
  MPI_Comm comm;
  MPI_Request request;
  int key;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, count_deletion, &key, NULL);
  MPI_Comm_set_attr(comm, key, NULL);
  for (int i = 0; i < 8; i++) MPI_Ibcast(in, kCount, MPI_INT, 0, comm, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
  turn++ % 20 ? MPI_Comm_free(&comm) : MPI_Comm_disconnect(&comm);
}

static void sums(void) { MPI_Allreduce(in, out, kCount, MPI_INT, MPI_SUM, MPI_COMM_WORLD); }

static void floats(void) {
  MPI_Request request;
  MPI_Iallreduce(in, out, kCount, MPI_FLOAT, MPI_MAX, MPI_COMM_WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Allreduce(in, out, kCount, MPI_FLOAT, MPI_MAX, MPI_COMM_WORLD);
}

// The root starts every call, and so passes several votes, before the other ranks start any.
static void ahead(void) {
  enum { kPending = 40 };
  static int data[kPending][kCount];
  MPI_Request requests[kPending];
  MPI_Status statuses[kPending];
  if (rank == 1) MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  for (int i = 0; i < kPending; i++) {
    data[i][kCount - 1] = in[i];
    MPI_Ibcast(data[i], kCount, MPI_INT, 0, MPI_COMM_WORLD, &requests[i]);
  }
  if (rank == 0) MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
  // Rank 0 learns how the votes went while it is blocked in MPI.
  if (rank == 0) MPI_Recv(out, kPending, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Waitall(kPending, requests, statuses);
  for (int i = 0; rank == 1 && i < kPending; i++) out[i] = data[i][kCount - 1];
  if (rank == 1) MPI_Send(out, kPending, MPI_INT, 0, 0, MPI_COMM_WORLD);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (argc > 2 && rank == 0) kill(atoi(argv[2]), SIGKILL);
  while (argc > 2 && kill(atoi(argv[2]), 0) == 0) usleep(1000);
  const char* const names[] = {"roomy",    "isolated", "sums",  "floats",    "ahead",
                               "skipping", "capacity", "eager", "finishing", "freeing"};
  void (*const cases[])(void) = {roomy, isolated, sums, floats, ahead, skipping, capacity, eager, finishing, freeing};
  int which = 0;
  while (strcmp(names[which], argv[1])) which++;
  uint64_t digest = 0;
  for (int call = 0; call < (cases[which] == ahead ? 12 : kCalls); call++) {
    for (int at = 0; at < kCount; at++) in[at] = at * call + rank;
    cases[which]();
    for (int at = 0; at < 2 * kCount; at++) digest = digest * 31 + out[at];
  }
  if (rank == 0) printf("%016llx\n", (unsigned long long)digest);
  return MPI_Finalize();
}
