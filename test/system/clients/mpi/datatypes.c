// Ranks that pass different datatypes with one signature. Digests cover the gaps too, which must stay as they were.
#include "cases.h"

// The number of ints in each block.
enum { kInts = 1200, kShapes = 7, kRoom = 3 * kInts };

// `count` elements of the type hold kInts ints, and fit in kRoom.
static MPI_Datatype shape(int which, int* count) {
  MPI_Datatype type, inner;
  *count = 1;
  switch (which % kShapes) {
    case 0:
      *count = kInts;
      return MPI_INT;
    case 1:
      *count = kInts / 4;
      MPI_Type_contiguous(4, MPI_INT, &type);
      break;
    case 2:
      MPI_Type_vector(kInts / 2, 2, 5, MPI_INT, &type);
      break;
    case 3:  // No gaps, but out of order.
      *count = kInts / 400;
      MPI_Type_indexed(2, (int[]){64, 336}, (int[]){336, 0}, MPI_INT, &type);
      break;
    case 4:  // Dense elements, far apart.
      *count = kInts / 3;
      MPI_Type_contiguous(3, MPI_INT, &inner);
      MPI_Type_create_resized(inner, 0, 7 * sizeof(int), &type);
      MPI_Type_free(&inner);
      break;
    case 5:  // Dense, and not at its origin.
      MPI_Type_create_hindexed(1, (int[]){kInts}, (MPI_Aint[]){40}, MPI_INT, &type);
      break;
    default:
      MPI_Type_create_subarray(2, (int[]){50, 60}, (int[]){30, 40}, (int[]){3, 7}, MPI_ORDER_C, MPI_INT, &type);
  }
  MPI_Type_commit(&type);
  return type;
}

static void release(MPI_Datatype* type) {
  if (*type != MPI_INT) MPI_Type_free(type);
}

static void matching(int turn, int kind) {
  const size_t bytes = size * kRoom * sizeof(int);
  int *in = take(bytes, kind), *out = take(3 * bytes, kind), send_count, count;
  MPI_Datatype send_type = shape(turn + rank, &send_count), type = shape(turn + 2 * rank + 1, &count);
  MPI_Request pending[3];
  MPI_Ibcast(out, count, type, turn % size, MPI_COMM_WORLD, &pending[0]);
  MPI_Iallgather(in, send_count, send_type, out + size * kRoom, count, type, MPI_COMM_WORLD, &pending[1]);
  MPI_Ialltoall(in, send_count, send_type, out + 2 * size * kRoom, count, type, MPI_COMM_WORLD, &pending[2]);
  offloaded += 3;
  release(&send_type);
  release(&type);
  for (int i = 0; i < 3; i++) finish(&pending[i]);
  record(out, 3 * bytes, "matching types %d, kind %d", turn, kind);
  give_back(in, kind);
  give_back(out, kind);
}

// Blocks in reverse order with gaps. The last rank sends nothing, and the first receives nothing.
static void scattered(int kind) {
  const size_t bytes = size * kRoom * sizeof(int);
  int *in = take(bytes, kind), *out = take(bytes, kind);
  int sends[size], send_offsets[size], receives[size], offsets[size];
  MPI_Datatype pair;
  MPI_Type_vector(2, 1, 2, MPI_INT, &pair);
  MPI_Type_commit(&pair);
  for (int i = 0; i < size; i++) {
    sends[i] = 2 * (size - 1 - rank) * i * 50;
    receives[i] = (size - 1 - i) * rank * 50;
    send_offsets[i] = (size - 1 - i) * kRoom;
    offsets[i] = (size - 1 - i) * kRoom / 3;
  }
  RUN(offloaded, MPI_Ialltoallv, in, sends, send_offsets, MPI_INT, out, receives, offsets, pair, MPI_COMM_WORLD);
  record(out, bytes, "scattered, kind %d", kind);
  for (int i = 0; i < size; i++) sends[i] = 0;
  RUN(passed, MPI_Ialltoallv, in, sends, sends, MPI_INT, out, sends, sends, pair, MPI_COMM_WORLD);
  MPI_Type_free(&pair);
  give_back(in, kind);
  give_back(out, kind);
}

static void from_the_bottom(void) {
  char* memory = take(8000, 0);
  MPI_Aint addresses[2];
  MPI_Get_address(memory + 4000, &addresses[0]);
  MPI_Get_address(memory, &addresses[1]);
  MPI_Datatype type;
  MPI_Type_create_struct(2, (int[]){300, 77}, addresses, (MPI_Datatype[]){MPI_DOUBLE, MPI_SHORT}, &type);
  MPI_Type_commit(&type);
  RUN(offloaded, MPI_Ibcast, MPI_BOTTOM, 1, type, 1, MPI_COMM_WORLD);
  // A predefined type with padding.
  RUN(offloaded, MPI_Ibcast, memory, 250, MPI_DOUBLE_INT, 0, MPI_COMM_WORLD);
  record(memory, 8000, "structs");
  MPI_Type_free(&type);
  give_back(memory, 0);
}

void datatypes(void) {
  for (int kind = 0; kind < 2; kind++) {
    for (int turn = 0; turn < kShapes; turn++) matching(turn, kind);
    scattered(kind);
  }
  from_the_bottom();
}
