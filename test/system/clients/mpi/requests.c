// Offloaded requests among MPI's own, and programs that would deadlock if a start or a wait stalled.
#include <stdlib.h>
#include <unistd.h>

#include "cases.h"

enum { kCount = 256, kRequests = 7, kWays = 9 };

// Takes some of the requests to completion, and returns how many.
static int complete(int way, MPI_Request* pending, MPI_Status* statuses) {
  int done = 0, index = 0, indices[kRequests];
  MPI_Status some[kRequests];
  while (pending[index] == MPI_REQUEST_NULL) index++;
  switch (way) {
    case 0:
      MPI_Wait(&pending[index], &statuses[index]);
      return 1;
    case 1:
      MPI_Test(&pending[index], &done, &statuses[index]);
      return done;
    case 2:
      MPI_Request_get_status(pending[index], &done, MPI_STATUS_IGNORE);
      if (done) MPI_Test(&pending[index], &done, &statuses[index]), require(done, "what is complete tests as complete");
      return done;
    case 3:
      MPI_Waitall(kRequests, pending, statuses);
      return kRequests - 1;
    case 4:
      MPI_Testall(kRequests, pending, &done, statuses);
      return done * (kRequests - 1);
    case 5:
      MPI_Waitany(kRequests, pending, indices, some), done = 1;
      break;
    case 6:
      MPI_Testany(kRequests, pending, indices, &done, some);
      break;
    case 7:
      MPI_Waitsome(kRequests, pending, &done, indices, some);
      break;
    default:
      MPI_Testsome(kRequests, pending, &done, indices, some);
  }
  for (int i = 0; i < done; i++) statuses[indices[i]] = some[i];
  return done;
}

static void mixed(int way) {
  double* data = take_doubles(5 * kCount, way & 1);
  const int next = (rank + 1) % size, previous = (rank + size - 1) % size;
  MPI_Request pending[kRequests];
  MPI_Status statuses[kRequests];
  MPI_Iallreduce(MPI_IN_PLACE, data, kCount, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &pending[0]);
  MPI_Irecv(data + kCount, kCount, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &pending[1]);
  pending[2] = MPI_REQUEST_NULL;
  MPI_Iallreduce(MPI_IN_PLACE, data + 2 * kCount, 3, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &pending[3]);
  MPI_Ibcast(data + 3 * kCount, kCount, MPI_DOUBLE, 1, MPI_COMM_WORLD, &pending[4]);
  MPI_Isend(data + 4 * kCount, kCount, MPI_DOUBLE, next, 40 + way, MPI_COMM_WORLD, &pending[5]);
  MPI_Ibarrier(MPI_COMM_WORLD, &pending[6]);
  offloaded += 2, passed++;
  for (int left = kRequests - 1; left > 0; usleep(100)) left -= complete(way, pending, statuses);
  for (int i = 0; i < kRequests; i++) require(pending[i] == MPI_REQUEST_NULL, "every request is retired");
  require(statuses[1].MPI_SOURCE == previous && statuses[1].MPI_TAG == 40 + way, "a receive keeps its status");
  record(data, 5 * kCount * sizeof *data, "mixed requests %d", way);
  give_back(data, way & 1);
  MPI_Barrier(MPI_COMM_WORLD);
}

// Rank 1 starts only once it has a message from rank 0, which has started more than an agent takes at once. Rank 0 then
// blocks in MPI until rank 1 has finished them all.
static void many(int calls, int kind) {
  double* data = take_doubles(calls * kCount, kind);
  MPI_Request pending[calls];
  if (rank == 1) MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  for (int i = 0; i < calls; i++, offloaded++) {
    MPI_Iallreduce(MPI_IN_PLACE, data + i * kCount, kCount, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &pending[i]);
  }
  if (rank == 0) MPI_Ssend(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
  if (rank == 0) MPI_Recv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  for (int i = calls; i-- > 0;) finish(&pending[i]);
  if (rank == 1) MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
  record(data, calls * kCount * sizeof *data, "%d in flight", calls);
  give_back(data, kind);
}

// Rank 1 starts only once a large message has crossed, which it does only if rank 0's wait keeps MPI going.
static void progress(int any) {
  enum { kLarge = 1 << 19 };
  double *data = take_doubles(kCount, 0), *large = take_doubles(kLarge, 0);
  MPI_Request collective, message = MPI_REQUEST_NULL;
  int index;
  if (rank == 0) MPI_Irecv(large, kLarge, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, &message);
  if (rank == 1) MPI_Ssend(large, kLarge, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
  MPI_Iallreduce(MPI_IN_PLACE, data, kCount, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &collective);
  offloaded++;
  if (any) MPI_Waitany(1, &collective, &index, MPI_STATUS_IGNORE);
  finish(&collective);
  finish(&message);
  record(data, kCount * sizeof *data, "progress");
  record(large, kLarge * sizeof *large, "its message");
  give_back(data, 0);
  give_back(large, 0);
}

// Pending calls may read the same memory.
static void one_input(void) {
  double *in = take_doubles(kCount, 1), *out = take_doubles(3 * kCount, 1);
  MPI_Request pending[3];
  MPI_Ireduce(in, out, kCount, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD, &pending[0]);
  MPI_Ireduce(in, out + kCount, kCount, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD, &pending[1]);
  MPI_Ibcast(rank == 1 ? in : out + 2 * kCount, kCount, MPI_DOUBLE, 1, MPI_COMM_WORLD, &pending[2]);
  offloaded += 3;
  for (int i = 0; i < 3; i++) finish(&pending[i]);
  record(out, 3 * kCount * sizeof *out, "one input");
  give_back(in, 1);
  give_back(out, 1);
}

void requests(void) {
  for (int way = 0; way < kWays; way++) mixed(way);
  many(100, 0);
  many(1100, 1);
  progress(0);
  progress(1);
  one_input();
}

// Rank 1 starts only once a collective write has ended, which in MPICH needs rank 0 to poll that very request.
void files(void) {
  double* data = take_doubles(2 * kCount, 0);
  char path[] = "/tmp/offramp-write-XXXXXX";
  if (rank == 0) close(mkstemp(path));
  MPI_Bcast(path, sizeof path, MPI_CHAR, 0, MPI_COMM_WORLD);
  MPI_File file;
  MPI_Request pending[2];
  const int mode = MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE;
  require(MPI_File_open(MPI_COMM_WORLD, path, mode, MPI_INFO_NULL, &file) == MPI_SUCCESS, "the file opens");
  MPI_File_iwrite_at_all(file, 0, data, kCount, MPI_DOUBLE, &pending[0]);
  if (rank == 1) finish(&pending[0]);
  MPI_Iallreduce(MPI_IN_PLACE, data + kCount, kCount, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &pending[1]);
  MPI_Waitall(2, pending, (MPI_Status[2]){0});
  MPI_File_close(&file);
  record(data, 2 * kCount * sizeof *data, "beside a write");
  give_back(data, 0);
}
