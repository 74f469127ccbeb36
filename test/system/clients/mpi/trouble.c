// One collective, under the circumstances that the test arranges. Rank 0 prints how it went.
// Usage: trouble late | large | mismatch | fatal | kill PID
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { kCount = 1 << 17 };

static int rank;

static void describe(const char* who, int code) {
  char text[MPI_MAX_ERROR_STRING];
  int length;
  MPI_Error_string(code, text, &length);
  if (rank == 0) printf("%s: %s\n", who, code == MPI_SUCCESS ? "ok" : code == MPI_ERR_IN_STATUS ? "in status" : text);
}

static void handle(MPI_Comm* comm, int* code, ...) { describe(*comm == MPI_COMM_WORLD ? "world" : "handler", *code); }

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const int late = !strcmp(argv[1], "late"), killing = !strcmp(argv[1], "kill");
  MPI_Comm comm;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Errhandler handler;
  MPI_Comm_create_errhandler(handle, &handler);
  if (strcmp(argv[1], "fatal")) MPI_Comm_set_errhandler(comm, handler);
  MPI_Errhandler_free(&handler);
  float* data;
  MPI_Alloc_mem(kCount * sizeof *data, MPI_INFO_NULL, &data);
  for (int i = 0; i < kCount; i++) data[i] = 1;

  const clock_t cpu = clock();
  const double began = MPI_Wtime();
  // Rank 1 starts its one-second delay only after rank 0 has started its clocks.
  if (rank == 0) MPI_Send(NULL, 0, MPI_BYTE, 1, 0, comm);
  if (rank == 1) MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
  if (rank == 1 && (late || killing)) sleep(1);
  if (rank == 1 && killing) kill(atoi(argv[2]), SIGKILL);
  MPI_Request pending[2] = {MPI_REQUEST_NULL};
  MPI_Status statuses[2];
  const int large = !strcmp(argv[1], "large"), count = large ? 64 * kCount : kCount - (late || killing ? 0 : rank);
  float* first = large ? malloc(count * sizeof *first) : data;
  for (int i = 0; large && i < count; i++) first[i] = 1;
  MPI_Iallreduce(MPI_IN_PLACE, first, count, MPI_FLOAT, MPI_SUM, comm, &pending[1]);
  const int code = MPI_Waitall(2, pending, statuses);
  const double busy = (double)(clock() - cpu) / CLOCKS_PER_SEC / (MPI_Wtime() - began);
  describe("waitall", code);
  for (int i = 0; code != MPI_SUCCESS && i < 2; i++) describe("status", statuses[i].MPI_ERROR);
  if (rank == 0 && large) printf("large sum: %g\n", first[count - 1]);
  if (rank == 0 && late) printf("busy: %.3f\n", busy);

  MPI_Iallreduce(MPI_IN_PLACE, data, kCount, MPI_FLOAT, MPI_SUM, comm, &pending[0]);
  describe("wait", MPI_Wait(&pending[0], MPI_STATUS_IGNORE));
  if (rank == 0 && !killing) printf("sum: %g\n", data[kCount - 1]);
  MPI_Free_mem(data);
  MPI_Comm_free(&comm);
  return MPI_Finalize();
}
