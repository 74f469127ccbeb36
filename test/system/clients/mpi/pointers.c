// Rank 0 passes a buffer that a result cannot be written to.
// Usage: pointers read-only | unmapped
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { kCount = 1 << 18, kBytes = kCount * sizeof(int) };

static char* out;

// Lets the program go on, so that the job ends in good order.
static void on_fault(int number, siginfo_t* fault, void* context) {
  static const char kText[] = "fault in the buffer\n";
  const int is_ours = (char*)fault->si_addr >= out && (char*)fault->si_addr < out + kBytes;
  if (!is_ours || mprotect(out, kBytes, PROT_READ | PROT_WRITE) != 0) _exit(7);
  if (write(STDOUT_FILENO, kText, sizeof kText - 1) < 0) _exit(8);
}

int main(int argc, char** argv) {
  static int in[kCount];
  int rank, length;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm comm;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
  for (int i = 0; i < kCount; i++) in[i] = 1;
  const int read_only = rank == 0 && strcmp(argv[1], "read-only") == 0;
  out = mmap(NULL, kBytes, read_only ? PROT_READ : PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

  MPI_Request request;
  // A communicator's first call would wait for rank 1 before it looks at the buffer.
  MPI_Ibcast(in, kCount, MPI_INT, 0, comm, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (rank == 1) MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Iallreduce(in, out, kCount, MPI_INT, MPI_SUM, comm, &request);
  // One page, so that nothing else is likely to be mapped there.
  if (rank == 0 && !read_only) munmap(out + kBytes / 2, getpagesize());
  if (rank == 0) MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
  char text[MPI_MAX_ERROR_STRING];
  MPI_Error_string(MPI_Wait(&request, MPI_STATUS_IGNORE), text, &length);
  if (rank == 0) printf("wait: %s\n", text);

  MPI_Iallreduce(MPI_IN_PLACE, in, kCount, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (rank == 0) printf("sum: %d\n", in[kCount - 1]);
  return MPI_Finalize();
}
