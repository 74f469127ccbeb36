// Rank 0 passes one buffer as both input and output, which MPI forbids and may or may not reject.
// The other ranks make the call only if it did not.
#include <mpi.h>
#include <stdio.h>

enum { kCount = 1024, kMostRanks = 4 };

static void try_on(MPI_Comm comm) {
  static int data[kMostRanks * kCount], other[kMostRanks * kCount];
  int rank, size;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  int* const in = rank == 0 ? data : other;
  for (int which = 0; which < 5; which++) {
    MPI_Request request = MPI_REQUEST_NULL;
    int error = 0;
    if (rank != 0) MPI_Recv(&error, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    if (error) continue;
    if (which == 0) error = MPI_Ireduce(in, data, kCount, MPI_INT, MPI_SUM, 0, comm, &request);
    if (which == 1) error = MPI_Iallreduce(in, data, kCount, MPI_INT, MPI_SUM, comm, &request);
    if (which == 2) error = MPI_Iallgather(in, kCount, MPI_INT, data, kCount, MPI_INT, comm, &request);
    if (which == 3) error = MPI_Ialltoall(in, kCount, MPI_INT, data, kCount, MPI_INT, comm, &request);
    if (which == 4) error = MPI_Reduce(in, data, kCount, MPI_INT, MPI_SUM, 0, comm);
    MPI_Error_class(error, &error);
    if (rank == 0) printf("call %d: error class %d\n", which, error);
    for (int to = 1; rank == 0 && to < size; to++) MPI_Send(&error, 1, MPI_INT, to, 0, comm);
    if (!error) MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
#ifdef OPEN_MPI
  // It accepts this one, which must return though the call before it waits for rank 1.
  MPI_Request pending[2];
  if (rank == 1) MPI_Recv(NULL, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
  MPI_Ibcast(other, kCount, MPI_INT, 0, comm, &pending[0]);
  MPI_Iallgather(data + rank * kCount, kCount, MPI_INT, data, kCount, MPI_INT, comm, &pending[1]);
  if (rank == 0) MPI_Send(NULL, 0, MPI_INT, 1, 0, comm);
  MPI_Waitall(2, pending, MPI_STATUSES_IGNORE);
#endif
  for (int i = 0; i < kCount; i++) data[i] = rank + 1;
  MPI_Allreduce(MPI_IN_PLACE, data, kCount, MPI_INT, MPI_SUM, comm);
  if (rank == 0) printf("sum: %d\n", data[kCount - 1]);
}

// Their refused calls reach MPI in different ways.
int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm child;
  MPI_Comm_dup(MPI_COMM_WORLD, &child);
  try_on(MPI_COMM_WORLD);
  try_on(child);
  return MPI_Finalize();
}
