// One large allreduce. Rank 0 prints the sum, and how many ranks have the variable MINE.
// Usage: sum [EXIT_STATUS]
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { kCount = 1 << 18 };
static int data[kCount];

int main(int argc, char** argv) {
  int rank;
  MPI_Request request;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  data[0] = getenv("MINE") != NULL;
  data[kCount - 1] = rank + 1;
  MPI_Iallreduce(MPI_IN_PLACE, data, kCount, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (rank == 0) printf("sum %d, MINE on %d\n", data[kCount - 1], data[0]);
  fflush(stdout);
  MPI_Finalize();
  return argc > 1 ? atoi(argv[1]) : 0;
}
