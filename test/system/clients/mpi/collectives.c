// Every collective, from both kinds of memory, in place and not, blocking and not.
#include <stdlib.h>

#include "cases.h"

// More than one chunk, and odd.
enum { kBlock = 20011 };

static int blocking;
static MPI_Comm comm;
// Counts the calls that are offered to the DPUs.
static int* counter = &offloaded;

#define CALL(name, iname, ...)                                  \
  do {                                                          \
    if (!blocking) {                                            \
      RUN((*counter), iname, __VA_ARGS__, comm);                \
    } else {                                                    \
      name(__VA_ARGS__, comm);                                  \
      getenv("OFFRAMP_MPI_BLOCKING") ? (*counter)++ : passed++; \
    }                                                           \
  } while (0)

// Returns how many elements of `out` are defined.
static int call(int which, double* in, double* out, int in_place, int total) {
  const void* send = in_place ? MPI_IN_PLACE : in;
  const int root = size - 1;
  int counts[size], offsets[size];
  switch (which) {
    case 0:
      CALL(MPI_Allreduce, MPI_Iallreduce, send, out, total, MPI_DOUBLE, MPI_SUM);
      return total;
    case 1:
      CALL(MPI_Reduce, MPI_Ireduce, rank == 0 ? send : in, rank == 0 ? out : NULL, total, MPI_DOUBLE, MPI_SUM, 0);
      return total;
    case 2:
      CALL(MPI_Reduce, MPI_Ireduce, in, out, total, MPI_DOUBLE, MPI_MAX, root);
      return rank == root ? total : 0;
    case 3:
      CALL(MPI_Bcast, MPI_Ibcast, out, total, MPI_DOUBLE, in_place ? root : 0);
      return total;
    case 4:
      CALL(MPI_Allgather, MPI_Iallgather, send, in_place ? 0 : kBlock, in_place ? MPI_DATATYPE_NULL : MPI_DOUBLE, out,
           kBlock, MPI_DOUBLE);
      return total;
    case 5:
      CALL(MPI_Alltoall, MPI_Ialltoall, send, kBlock, MPI_DOUBLE, out, kBlock, MPI_DOUBLE);
      return total;
    case 6:
      for (int i = 0, end = 0; i < size; end += counts[i++]) counts[i] = (rank + i) % 3 * 9000, offsets[i] = end;
      CALL(MPI_Alltoallv, MPI_Ialltoallv, send, counts, offsets, MPI_DOUBLE, out, counts, offsets, MPI_DOUBLE);
      return total;
    case 7:
      CALL(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, send, out, kBlock, MPI_DOUBLE, MPI_SUM);
      return in_place ? kBlock : total;
    default:
      for (int i = 0; i < size; i++) counts[i] = i == 1 ? 0 : kBlock - i;
      CALL(MPI_Reduce_scatter, MPI_Ireduce_scatter, send, out, counts, MPI_DOUBLE, MPI_SUM);
      return in_place ? counts[rank] : total;
  }
}

static void below_the_threshold(void) {
  double* values = take_doubles(128, 0);
  RUN(passed, MPI_Iallreduce, MPI_IN_PLACE, values, 0, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  RUN(passed, MPI_Iallreduce, MPI_IN_PLACE, values, 127, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  RUN(offloaded, MPI_Iallreduce, MPI_IN_PLACE, values, 128, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  record(values, 128 * sizeof *values, "threshold");
  free(values);
}

void collectives(void) {
  comm = MPI_COMM_WORLD;
  const int total = size * kBlock;
  for (int variant = 0; variant < 6; variant++) {
    // The last two mix the kinds of memory, within a rank and across ranks.
    const int in_place = variant & 1, in_kind = variant < 4 ? variant / 2 : rank & 1;
    const int out_kind = variant < 4 ? in_kind : !in_kind;
    blocking = variant >= 4;
    for (int which = 0; which < 9; which++) {
      double *in = take_doubles(total, in_kind), *out = take_doubles(total, out_kind);
      record(out, call(which, in, out, in_place, total) * sizeof *out, "collective %d variant %d", which, variant);
      if (!in_place) record(in, total * sizeof *in, "its input");
      give_back(in, in_kind);
      give_back(out, out_kind);
    }
  }
  below_the_threshold();
}

// With buffers on the device: on every rank, and then on one.
void device_collectives(void) {
  const int total = size * kBlock;
  counter = &passed;
  for (int variant = 0; variant < 4; variant++) {
    const int in_place = variant & 1, kind = variant < 2 || rank == size - 1 ? kDevice : rank & 1;
    blocking = variant == 3;
    // A new group, so that no call is skipped for the refusals before it.
    if (!in_place) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int which = 0; which < 9; which++) {
      double *in = take_doubles(total, kind), *out = take_doubles(total, kind);
      record(out, call(which, in, out, in_place, total) * sizeof *out, "device %d variant %d", which, variant);
      give_back(in, kind);
      give_back(out, kind);
    }
  }
  counter = &offloaded;
}
