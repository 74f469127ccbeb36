// Usage: every REPEATS FORMS [device]. Every collective, in each form that FORMS has the first letter of: blocking,
// non-blocking and persistent. It prints a digest of every rank's results, which must not depend on the shim.
//
// The clock by which the shim measures runs at random here, and differently on each rank, so its choices keep changing.
#define _GNU_SOURCE
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#if OMPI_MAJOR_VERSION == 4
#include <mpi-ext.h>
#define INIT(name) MPIX_##name##_init
#else
#define INIT(name) MPI_##name##_init
#endif

enum { kBlock = 700, kMostRanks = 4, kRoom = 4 * kBlock * kMostRanks, kDepth = 3, kCollectives = 21 };
enum { kFirstAmongNeighbors = 16 };

static int rank, size;
static char form;
static unsigned own_seed;

int clock_gettime(clockid_t clock, struct timespec *now) {
  static int64_t elapsed, pace = 1000000;
  if (clock != CLOCK_MONOTONIC_RAW) return syscall(SYS_clock_gettime, clock, now);
  if (rand_r(&own_seed) % 40 == 0) pace = 1000000 << rand_r(&own_seed) % 12;
  elapsed += pace;
  *now = (struct timespec){elapsed / 1000000000, elapsed % 1000000000};
  return 0;
}

typedef struct {
  int *in, *out;
  int counts[kMostRanks], offsets[kMostRanks], sends[kMostRanks], send_offsets[kMostRanks], byte_offsets[kMostRanks];
  MPI_Aint wide_offsets[kMostRanks];
  MPI_Datatype types[kMostRanks], send_types[kMostRanks];
  MPI_Request request;
} Slot;

#define CALL(name, iname, ...)                                                   \
  if (form == 'b') MPI_##name(__VA_ARGS__, comm);                                \
  if (form == 'n') MPI_##iname(__VA_ARGS__, comm, &slot->request);               \
  if (form == 'p') INIT(name)(__VA_ARGS__, comm, MPI_INFO_NULL, &slot->request); \
  break

// An odd variant is in place, or has gaps in its output if that cannot be.
static void call(int which, int variant, Slot *slot, MPI_Comm comm, MPI_Datatype spaced) {
  int *const in = slot->in, *const out = slot->out, root = variant % size, odd = variant & 1;
  int *const counts = slot->counts, *const offsets = slot->offsets, *const sends = slot->sends;
  const void *send = odd ? MPI_IN_PLACE : in, *root_send = rank == root ? send : in;
  void *const root_receive = odd && rank == root ? MPI_IN_PLACE : out;
  const MPI_Datatype type = odd ? spaced : MPI_INT;
  int degree = size, neighbors[kMostRanks] = {0, 1, 2, 3}, destinations[kMostRanks] = {0, 1, 2, 3};
  if (which >= kFirstAmongNeighbors) {
    int topology;
    MPI_Topo_test(comm, &topology);
    degree = topology == MPI_CART ? 2 : size - 1;
    if (topology == MPI_CART) MPI_Cart_shift(comm, 0, 1, &neighbors[0], &neighbors[1]);
    if (topology == MPI_CART) memcpy(destinations, neighbors, sizeof neighbors);
    if (topology != MPI_CART) {
      MPI_Dist_graph_neighbors(comm, degree, neighbors, MPI_UNWEIGHTED, degree, destinations, MPI_UNWEIGHTED);
    }
  }
  const int is_pairwise = which == 14 || which == 15 || which >= 19;
  for (int i = 0; i < degree; i++) {
    counts[i] = kBlock - 7 * (abs(neighbors[i]) + (is_pairwise ? rank : 0));
    sends[i] = kBlock - 7 * (abs(destinations[i]) + rank);
    // Out of order in one variant.
    offsets[i] = slot->send_offsets[i] = (variant == 2 ? degree - 1 - i : i) * kBlock;
    if (variant < 2 && i > 0) offsets[i] = offsets[i - 1] + counts[i - 1];
    slot->wide_offsets[i] = slot->byte_offsets[i] = 2 * i * kBlock * sizeof(int);
    slot->types[i] = i & 1 ? spaced : MPI_INT;
    slot->send_types[i] = i & 1 ? MPI_INT : spaced;
  }
  const int own = kBlock - 7 * rank, *const send_offsets = slot->send_offsets, *const bytes = slot->byte_offsets;
  // Only the root may read these.
  const int *root_counts = rank == root ? counts : NULL, *root_offsets = rank == root ? offsets : NULL;
  // clang-format off
  switch (which) {
    case 0: CALL(Allreduce, Iallreduce, send, out, kBlock, MPI_INT, MPI_SUM);
    case 1: CALL(Reduce, Ireduce, root_send, out, kBlock, MPI_INT, MPI_MAX, root);
    case 2: CALL(Scan, Iscan, send, out, kBlock, MPI_INT, MPI_SUM);
    case 3: CALL(Exscan, Iexscan, send, out, kBlock, MPI_INT, MPI_BXOR);
    case 4: CALL(Reduce_scatter_block, Ireduce_scatter_block, in, out, kBlock, MPI_INT, MPI_SUM);
    case 5: CALL(Reduce_scatter, Ireduce_scatter, in, out, counts, MPI_INT, MPI_MIN);
    case 6: CALL(Bcast, Ibcast, out, kBlock, type, root);
    case 7: CALL(Gather, Igather, root_send, kBlock, MPI_INT, out, kBlock, variant > 1 ? type : MPI_INT, root);
    case 8: CALL(Scatter, Iscatter, in, kBlock, type, root_receive, kBlock, MPI_INT, root);
    case 9: CALL(Allgather, Iallgather, send, kBlock, MPI_INT, out, kBlock, variant > 1 ? type : MPI_INT);
    case 10: CALL(Allgatherv, Iallgatherv, send, own, MPI_INT, out, counts, offsets, MPI_INT);
    case 11: CALL(Alltoall, Ialltoall, send, kBlock, MPI_INT, out, kBlock, MPI_INT);
    case 12: CALL(Gatherv, Igatherv, root_send, own, MPI_INT, out, root_counts, root_offsets, MPI_INT, root);
    case 13: CALL(Scatterv, Iscatterv, in, root_counts, root_offsets, MPI_INT, root_receive, own, type, root);
    case 14: CALL(Alltoallv, Ialltoallv, in, sends, send_offsets, MPI_INT, out, counts, offsets, type);
    case 15: CALL(Alltoallw, Ialltoallw, in, sends, bytes, slot->send_types, out, counts, bytes, slot->types);
    case 16: CALL(Neighbor_allgather, Ineighbor_allgather, in, kBlock, MPI_INT, out, kBlock, type);
    case 17: CALL(Neighbor_allgatherv, Ineighbor_allgatherv, in, own, MPI_INT, out, counts, offsets, type);
    case 18: CALL(Neighbor_alltoall, Ineighbor_alltoall, in, kBlock, MPI_INT, out, kBlock, type);
    case 19: CALL(Neighbor_alltoallv, Ineighbor_alltoallv, in, sends, send_offsets, MPI_INT, out, counts, offsets, type);
    default: CALL(Neighbor_alltoallw, Ineighbor_alltoallw, in, sends, slot->wide_offsets, slot->send_types, out, counts,
                  slot->wide_offsets, slot->types);
  }
  // clang-format on
}

// Each way to complete requests, in turn.
static void complete(Slot *slots, int turn) {
  MPI_Request requests[kDepth];
  int done = 0, index, indices[kDepth];
  MPI_Status statuses[kDepth];
  for (int i = 0; i < kDepth; i++) requests[i] = slots[i].request;
#ifdef MPICH
  // On persistent collectives its own MPI_Testall fails.
  if (form == 'p') turn %= 4;
#endif
  if (turn % 5 == 0) MPI_Waitall(kDepth, requests, statuses);
  for (int i = 0; turn % 5 == 1 && i < kDepth; i++) MPI_Wait(&requests[i], statuses);
  for (int i = 0; turn % 5 == 2 && i < kDepth; i++) MPI_Waitany(kDepth, requests, &index, statuses);
  while (turn % 5 == 3 && done != MPI_UNDEFINED) MPI_Waitsome(kDepth, requests, &done, indices, statuses);
  while (turn % 5 == 4 && !done) MPI_Testall(kDepth, requests, &done, statuses), usleep(done ? 0 : 50);
  for (int i = 0; i < kDepth; i++) {
    if (requests[i] != (form == 'p' ? slots[i].request : MPI_REQUEST_NULL)) MPI_Abort(MPI_COMM_WORLD, 3);
  }
}

static MPI_Comm make_comm(int which, int variant) {
  MPI_Comm comm = MPI_COMM_WORLD;
  int sources[kMostRanks], destinations[kMostRanks];
  for (int i = 1; i < size; i++) sources[i - 1] = (rank + i) % size, destinations[i - 1] = (rank + size - i) % size;
  if (which >= kFirstAmongNeighbors && variant >= 2) {
    MPI_Cart_create(MPI_COMM_WORLD, 1, &size, (int[]){0}, 0, &comm);
  } else if (which >= kFirstAmongNeighbors) {
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, size - 1, sources, MPI_UNWEIGHTED, size - 1, destinations,
                                   MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &comm);
  } else if (variant >= 2) {
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  }
  return comm;
}

static uint64_t run(int which, int variant, int repeats, Slot *slots) {
  uint64_t digest = 0;
  MPI_Comm comm = make_comm(which, variant);
  MPI_Datatype spaced;
  MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
  MPI_Type_commit(&spaced);
  for (int i = 0; form == 'p' && i < kDepth; i++) call(which, variant, &slots[i], comm, spaced);
  for (int repeat = 0; repeat < repeats; repeat++) {
    if (rand_r(&own_seed) % 16 == 0) usleep(1000);
    for (int i = 0; i < kDepth; i++) {
      // Ranks may start persistent requests in any order.
      Slot *const slot = &slots[form == 'p' ? (i + rank) % kDepth : i];
      const int salt = (repeat * kDepth + (slot - slots)) * kMostRanks + rank;
      for (int at = 0; at < kRoom; at++) slot->in[at] = (at + salt) * 31 % 1009, slot->out[at] = (at ^ salt) % 997;
      if (form != 'p') call(which, variant, slot, comm, spaced);
      if (form == 'p') repeat & 1 ? MPI_Start(&slot->request) : MPI_Startall(1, &slot->request);
    }
    if (form != 'b') complete(slots, repeat);
    // Rank 0 has no result of an exscan.
    for (int at = 0; at < kDepth * kRoom && !(which == 3 && rank == 0); at++) {
      digest = digest * 1099511628211u + slots[at / kRoom].out[at % kRoom];
    }
    if (repeat % 3 == 2) MPI_Barrier(comm);
  }
  for (int i = 0; form == 'p' && i < kDepth; i++) MPI_Request_free(&slots[i].request);
  MPI_Type_free(&spaced);
  if (comm != MPI_COMM_WORLD) MPI_Comm_free(&comm);
  return digest;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  setvbuf(stdout, NULL, _IOLBF, 0);
  own_seed = rank + 1;
  const int repeats = atoi(argv[1]);
  Slot slots[kDepth];
  for (int i = 0; i < kDepth; i++) {
    // Memory that the kernel will not read stands in for a GPU's.
    const int protection = argc > 3 && rank == 1 && i == 1 ? PROT_WRITE : PROT_READ | PROT_WRITE;
    slots[i].in = mmap(NULL, 2 * kRoom * sizeof(int), protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    slots[i].out = slots[i].in + kRoom;
  }
  for (const char *forms = argv[2]; (form = *forms); forms++) {
    for (int which = 0; which < kCollectives; which++) {
      for (int variant = 0; variant < 4; variant++) {
        // A long run has one variant of each.
        if (repeats > 10 && variant != (which + form) % 4) continue;
        uint64_t digest = run(which, variant, repeats, slots) * (2 * rank + 1), sum;
        MPI_Reduce(&digest, &sum, 1, MPI_UINT64_T, MPI_BXOR, 0, MPI_COMM_WORLD);
        if (rank == 0) printf("%c %d %d %016llx\n", form, which, variant, (unsigned long long)sum);
      }
    }
  }
  return MPI_Finalize();
}
