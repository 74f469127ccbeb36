// MPI and GASPI in one program. Each rank passes its MPI rank to the next, through GASPI.
#include <GASPI.h>
#include <assert.h>
#include <mpi.h>
#include <stdio.h>

int main(int argc, char** argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (gaspi_proc_init(GASPI_BLOCK)) {
    printf("%d has no GASPI\n", rank);
    return MPI_Finalize();
  }
  gaspi_rank_t own, count;
  assert(!gaspi_proc_rank(&own) && own == rank && !gaspi_proc_num(&count) && count == size);
  gaspi_notification_id_t previous;
  assert(!gaspi_segment_create(0, 8, GASPI_GROUP_ALL, GASPI_BLOCK, GASPI_ALLOC_DEFAULT));
  assert(!gaspi_notify(0, (rank + 1) % size, rank, 1, 0, GASPI_BLOCK) && !gaspi_wait(0, GASPI_BLOCK));
  assert(!gaspi_notify_waitsome(0, 0, size, &previous, GASPI_BLOCK));
  printf("%d after %d\n", rank, previous);
  assert(!gaspi_proc_term(GASPI_BLOCK));
  return MPI_Finalize();
}
