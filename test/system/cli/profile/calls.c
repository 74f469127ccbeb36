// Calls whose counts and bytes are known. The argument names a case.
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
// For arguments that MPI ignores on this rank.
#define NO_TYPE MPI_DATATYPE_NULL

static int rank, size;
static int in[1 << 20], out[1 << 20];
static float floats[1 << 20];
static MPI_Request request;
static MPI_Status statuses[100];

#define BOTH(name, iname, ...) \
  MPI_##name(__VA_ARGS__);     \
  MPI_##iname(__VA_ARGS__, &request), MPI_Wait(&request, statuses)

// On 3 ranks.
static void collectives(void) {
  const int counts[] = {1, 2, 3}, starts[] = {0, 8, 16}, own[] = {rank + 1, rank + 1, rank + 1}, root = rank == 1;
  const MPI_Datatype types[] = {MPI_CHAR, MPI_SHORT, MPI_INT}, own_types[] = {types[rank], types[rank], types[rank]};
  MPI_Datatype strided;
  MPI_Type_vector(5, 1, 3, MPI_INT, &strided), MPI_Type_commit(&strided);
  BOTH(Barrier, Ibarrier, WORLD);
  BOTH(Bcast, Ibcast, in, 2, strided, 1, WORLD);
  BOTH(Allreduce, Iallreduce, MPI_IN_PLACE, out, 7, MPI_INT, MPI_SUM, WORLD);
  BOTH(Reduce, Ireduce, in, out, 6, MPI_INT, MPI_SUM, 1, WORLD);
  BOTH(Scan, Iscan, in, out, 5, MPI_INT, MPI_SUM, WORLD);
  BOTH(Exscan, Iexscan, in, out, 4, MPI_INT, MPI_SUM, WORLD);
  BOTH(Reduce_scatter, Ireduce_scatter, in, out, counts, MPI_INT, MPI_SUM, WORLD);
  BOTH(Reduce_scatter_block, Ireduce_scatter_block, in, out, 3, MPI_INT, MPI_SUM, WORLD);
  BOTH(Gather, Igather, in, 2, MPI_INT, out, root ? 2 : 99, root ? MPI_INT : NO_TYPE, 1, WORLD);
  BOTH(Gatherv, Igatherv, in, rank + 1, MPI_INT, out, root ? counts : NULL, starts, MPI_INT, 1, WORLD);
  BOTH(Scatter, Iscatter, in, root ? 3 : 99, root ? MPI_INT : NO_TYPE, out, 3, MPI_INT, 1, WORLD);
  BOTH(Scatterv, Iscatterv, in, root ? counts : NULL, starts, MPI_SHORT, out, rank + 1, MPI_SHORT, 1, WORLD);
  BOTH(Allgather, Iallgather, MPI_IN_PLACE, 99, NO_TYPE, out, 5, MPI_INT, WORLD);
  BOTH(Allgatherv, Iallgatherv, in, rank + 1, MPI_SHORT, out, counts, starts, MPI_SHORT, WORLD);
  BOTH(Alltoall, Ialltoall, in, 10, MPI_INT, out, 2, strided, WORLD);
  BOTH(Alltoallv, Ialltoallv, in, counts, starts, MPI_INT, out, own, starts, MPI_INT, WORLD);
  const int byte_starts[] = {0, 16, 32};
  BOTH(Alltoallw, Ialltoallw, in, counts, byte_starts, types, out, own, byte_starts, own_types, WORLD);

  MPI_Comm ring;
  const int periodic = 1, twos[] = {2, 2};
  const MPI_Aint offsets[] = {0, 16};
  const MPI_Datatype shorts[] = {MPI_SHORT, MPI_SHORT};
  MPI_Cart_create(WORLD, 1, &size, &periodic, 0, &ring);
  MPI_Comm_set_name(ring, "ring");
  BOTH(Neighbor_allgather, Ineighbor_allgather, in, 3, MPI_INT, out, 3, MPI_INT, ring);
  BOTH(Neighbor_allgatherv, Ineighbor_allgatherv, in, 2, MPI_INT, out, twos, starts, MPI_INT, ring);
  BOTH(Neighbor_alltoall, Ineighbor_alltoall, in, 5, MPI_INT, out, 5, MPI_INT, ring);
  BOTH(Neighbor_alltoallv, Ineighbor_alltoallv, in, twos, starts, MPI_CHAR, out, twos, starts, MPI_CHAR, ring);
  BOTH(Neighbor_alltoallw, Ineighbor_alltoallw, in, twos, offsets, shorts, out, twos, offsets, shorts, ring);
  MPI_Comm_free(&ring), MPI_Type_free(&strided);
}

// Ranks 0 and 1 on one side, and rank 2 on the other.
static void sides(void) {
  MPI_Comm side, both;
  const int root = rank == 0 ? MPI_ROOT : rank == 1 ? MPI_PROC_NULL : 0, counts[] = {3, 3}, starts[] = {0, 8};
  MPI_Comm_split(WORLD, rank / 2, 0, &side);
  MPI_Intercomm_create(side, 0, WORLD, rank < 2 ? 2 : 0, 0, &both);
  MPI_Gather(in, 5, MPI_INT, out, 5, MPI_INT, root, both);
  MPI_Alltoallv(in, counts, starts, MPI_INT, out, counts, starts, MPI_INT, both);
  MPI_Comm_free(&both), MPI_Comm_free(&side);
}

// Each rank sends to the next.
static void transfers(void) {
  const int to = (rank + 1) % size, from = (rank + size - 1) % size;
  MPI_Request all[100];
  int done = 0, at[100];
  MPI_Sendrecv(in, 1000, MPI_INT, to, 0, out, 5000, MPI_INT, from, 0, WORLD, statuses);
  MPI_Sendrecv_replace(in, 11, MPI_INT, to, 0, from, 0, WORLD, statuses);
  MPI_Send(in, 1000, MPI_INT, MPI_PROC_NULL, 0, WORLD);
  // More than a wait keeps on its stack, and the sends may all have one handle.
  for (int i = 0; i < 50; i++) {
    MPI_Irecv(out + i, 1, MPI_INT, from, 0, WORLD, &all[i]);
    MPI_Isend(in, 1, MPI_INT, to, 0, WORLD, &all[50 + i]);
  }
  MPI_Waitany(100, all, at, statuses), MPI_Waitsome(100, all, &done, at, statuses), MPI_Waitall(100, all, statuses);
  MPI_Message message;
  MPI_Issend(in, 8, MPI_INT, to, 0, WORLD, &request);
  MPI_Mprobe(from, 0, WORLD, &message, statuses), MPI_Mrecv(out, 8, MPI_INT, &message, statuses);
  MPI_Wait(&request, statuses);
  MPI_Send_init(in, 25, MPI_INT, to, 0, WORLD, &all[0]), MPI_Recv_init(out, 30, MPI_INT, from, 0, WORLD, &all[1]);
  for (int i = 0; i < 4; i++) {
    MPI_Startall(2, all);
    for (done = 0; !done; usleep(100)) MPI_Testall(2, all, &done, statuses);
  }
  MPI_Request_free(&all[0]), MPI_Request_free(&all[1]);
  for (int i = 0; i < 100000; i++) MPI_Iprobe(from, 5, WORLD, &done, statuses);
  // The profiler must leave an error to MPI.
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  if (MPI_Ssend(in, 1, NO_TYPE, to, 0, WORLD) == MPI_SUCCESS) abort();
#if MPI_VERSION >= 4
  const MPI_Count counts[] = {1, 2, 3};
  MPI_Reduce_scatter_c(in, out, counts, MPI_INT, MPI_SUM, WORLD);
  MPI_Allreduce_init(in, out, 9, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
  for (int i = 0; i < 2; i++) MPI_Start(&request), MPI_Wait(&request, statuses);
  MPI_Request_free(&request);
#endif
}

// On 2 ranks. Rank 0 computes for 20 ms behind ten receives, and rank 1 comes 400 ms late, twice.
static void overlap(void) {
  MPI_Request all[10];
  if (rank == 0) {
    for (int i = 0; i < 10; i++) MPI_Irecv(out + i, 1, MPI_INT, 1, 0, WORLD, &all[i]);
    usleep(20000);
    MPI_Send(in, 0, MPI_INT, 1, 0, WORLD);
    MPI_Waitall(10, all, statuses);
  } else {
    MPI_Recv(out, 0, MPI_INT, 0, 0, WORLD, statuses);
    usleep(400000);
    for (int i = 0; i < 10; i++) MPI_Send(in, 1, MPI_INT, 0, 0, WORLD);
  }
  MPI_Ialltoall(in, 1 << 19, MPI_INT, out, 1 << 19, MPI_INT, WORLD, &request);
  usleep(50000);
  MPI_Wait(&request, statuses);
  MPI_Iallreduce(MPI_IN_PLACE, floats, 1 << 20, MPI_FLOAT, MPI_SUM, WORLD, &request);
  usleep(50000);
  MPI_Wait(&request, statuses);
  if (rank == 1) usleep(400000);
  MPI_Allreduce(in, out, 1 << 18, MPI_INT, MPI_SUM, WORLD);
}

static void* exchange(void* tag) {
  for (int i = 0, got; i < 2000; i++) {
    MPI_Request both[2];
    MPI_Status own[2];
    MPI_Irecv(&got, 1, MPI_INT, 0, (long)tag, MPI_COMM_SELF, &both[0]);
    MPI_Isend(in, 1, MPI_INT, 0, (long)tag, MPI_COMM_SELF, &both[1]);
    MPI_Waitall(2, both, own);
  }
  return NULL;
}

static void threads(void) {
  pthread_t all[4];
  for (long i = 0; i < 4; i++) pthread_create(&all[i], NULL, exchange, (void*)i);
  for (int i = 0; i < 4; i++) pthread_join(all[i], NULL);
}

// Past the limits on communicators, rows, pending requests and the trace.
static void limits(void) {
  for (int i = 0; i < 2000; i++) {
    MPI_Comm comm;
    char name[20];
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    sprintf(name, "number %d", i), MPI_Comm_set_name(comm, name);
    for (int bits = 0; bits < 10; bits++) MPI_Bcast(in, 1 << bits, MPI_CHAR, 0, comm);
    MPI_Comm_free(&comm);
  }
  static MPI_Request all[270000];
  for (int i = 0; i < 270000; i++) MPI_Isend(in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &all[i]);
  for (int i = 0; i < 270000; i++) MPI_Wait(&all[i], statuses);
}

static void names(void) {
  MPI_Comm comm;
  MPI_Comm_dup(WORLD, &comm);
  MPI_Comm_set_name(comm, "\"><img src=x onerror=alert(1)>\033[2J\n\xff\\%s\xc3\xa9");
  MPI_Barrier(comm);
}

int main(int count, char** words) {
  int level;
  MPI_Init_thread(&count, &words, strcmp(words[1], "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &level);
  MPI_Comm_rank(WORLD, &rank), MPI_Comm_size(WORLD, &size);
#define CASE(name) \
  if (!strcmp(words[i], #name)) name()
  for (int i = 1; i < count; i++) {
    CASE(collectives);
    CASE(transfers);
    CASE(sides);
    CASE(overlap);
    CASE(threads);
    CASE(limits);
    CASE(names);
    if (!strcmp(words[i], "killed")) raise(SIGKILL);
  }
  if (rank == 0) puts("done");
  return MPI_Finalize();
}
