// An ordinary MPI program that computes while it sums. docs/users/mpi.md runs it under the shim.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { kCount = 4 << 20, kSteps = 10 };

static void compute(void) {
  for (const double end = MPI_Wtime() + 0.02; MPI_Wtime() < end;) continue;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  float* values = malloc(kCount * sizeof *values);

  for (int step = 0; step < kSteps; step++) {
    for (int i = 0; i < kCount; i++) values[i] = rank + 1;
    MPI_Request sum;
    MPI_Iallreduce(MPI_IN_PLACE, values, kCount, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, &sum);
    compute();
    MPI_Wait(&sum, MPI_STATUS_IGNORE);
  }

  float least;
  MPI_Reduce(&values[kCount - 1], &least, 1, MPI_FLOAT, MPI_MIN, 0, MPI_COMM_WORLD);
  if (rank == 0) printf("the sum is %g\n", least);
  free(values);
  return MPI_Finalize();
}
