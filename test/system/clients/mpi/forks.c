// A child made by fork has its own copy of a call's buffers: neither process sees what the other writes.
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"

enum { kCount = 1 << 16, kBytes = 2 * kCount * sizeof(double), kBefore = 0, kDuring, kAfter };

struct child {
  pid_t pid;
  int channel;
};

static int all_are(const char* bytes, size_t count, char value) {
  return bytes[0] == value && memcmp(bytes, bytes + 1, count - 1) == 0;
}

// Returns once the child has overwritten the input, and half of the output. It shares the pages of the other half,
// which it checks when it is told to end.
static struct child start_child(char* memory) {
  enum { kWritten = kBytes / 4 * 3 };
  static char rest[kBytes - kWritten];
  int ends[2];
  char byte = 0;
  require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "there is a channel");
  const pid_t pid = fork();
  if (pid == 0) {
    alarm(60);
    memset(memory, 0x55, kWritten);
    memcpy(rest, memory + kWritten, sizeof rest);
    if (write(ends[1], &byte, 1) != 1 || read(ends[1], &byte, 1) != 1) _exit(2);
    _exit(!all_are(memory, kWritten, 0x55) || memcmp(rest, memory + kWritten, sizeof rest) != 0);
  }
  close(ends[1]);
  require(pid > 0 && read(ends[0], &byte, 1) == 1, "the child has written");
  return (struct child){pid, ends[0]};
}

static void end_child(struct child child) {
  int status;
  require(write(child.channel, "", 1) == 1 && waitpid(child.pid, &status, 0) == child.pid, "the child ends");
  require(status == 0, "the child's memory is as it left it");
  close(child.channel);
}

static void fork_around_a_call(int when, int kind) {
  double *in = take_doubles(2 * kCount, kind), *out = in + kCount;
  struct child child;
  MPI_Request request;
  if (rank == 0 && when == kBefore) child = start_child((char*)in);
  // So rank 0's call cannot end before its fork.
  if (rank == 1) MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Iallreduce(in, out, kCount, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
  offloaded++;
  if (rank == 0 && when == kDuring) child = start_child((char*)in);
  if (rank == 0) MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
  finish(&request);
  if (rank == 0 && when == kAfter) child = start_child((char*)in);
  record(in, kBytes, "fork %d, kind %d", when, kind);
  RUN(offloaded, MPI_Iallreduce, MPI_IN_PLACE, in, 2 * kCount, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) end_child(child);
  record(in, kBytes, "the call after it");
  give_back(in, kind);
}

void forks(void) {
  for (int when = kBefore; when <= kAfter; when++) {
    fork_around_a_call(when, kOrdinary);
    fork_around_a_call(when, kAllocMem);
  }
}
