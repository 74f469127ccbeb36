// A plain MPI program with ranks on hosts and on their DPUs. Each rank names its partner on the other side of its card,
// the ranks gather that table, and they split into a communicator of hosts and one of DPUs.
//
//   mpicc.mpich partners.c -o partners
//   offramp run --on host ./partners : --on dpu ./partners
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  int on_dpu;
  int partner;    // -1 if the other side of its card has no rank
  int side_rank;  // in its side's communicator
} Row;

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank, size;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);

  const char *side = getenv("OFFRAMP_SIDE"), *partners = getenv("OFFRAMP_PARTNERS");
  if (side == NULL || partners == NULL) {
    fprintf(stderr, "Start this program with offramp run.\n");
    MPI_Abort(MPI_COMM_WORLD, 2);
    return 2;
  }
  // The variable lists every rank across the card, as "4,5". This takes the first.
  Row mine = {.on_dpu = strcmp(side, "dpu") == 0, .partner = *partners ? atoi(partners) : -1};

  MPI_Comm same_side;
  MPI_Comm_split(MPI_COMM_WORLD, mine.on_dpu, rank, &same_side);
  MPI_Comm_rank(same_side, &mine.side_rank);

  Row* table = malloc(size * sizeof(Row));
  MPI_Allgather(&mine, 3, MPI_INT, table, 3, MPI_INT, MPI_COMM_WORLD);
  for (int each = 0; rank == 0 && each < size; each++) {
    const Row row = table[each];
    printf("rank %d is %s %d, and its partner is %d\n", each, row.on_dpu ? "dpu" : "host", row.side_rank, row.partner);
  }

  free(table);
  MPI_Comm_free(&same_side);
  MPI_Finalize();
  return 0;
}
