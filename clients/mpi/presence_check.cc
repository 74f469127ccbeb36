// Checks that every rank has loaded the shim. A rank without it never joins the shim's collectives, and only a timeout
// can detect that. Point-to-point messages identify the rank, and cannot match the collectives that it runs meanwhile.
#include <unistd.h>

#include <cstdio>

#include "shim.h"

namespace shim {
namespace {

// The largest tag that every MPI allows.
constexpr int kTag = 32767;
constexpr int kPollsPerSecond = 1000;

// Time is counted in polls, so that a job that was suspended is not ended as it resumes.
bool exchange_empty_messages(int to, int from, int64_t seconds) {
  MPI_Request requests[2];
  MPI_Status statuses[2];
  real.Irecv(nullptr, 0, MPI_BYTE, from, kTag, MPI_COMM_WORLD, &requests[0]);
  real.Isend(nullptr, 0, MPI_BYTE, to, kTag, MPI_COMM_WORLD, &requests[1]);
  for (int64_t polls = 0; polls / kPollsPerSecond < seconds; polls++, usleep(1'000'000 / kPollsPerSecond)) {
    // MPI needs several calls to make a connection.
    for (int tries = 0, done = 0; tries < 16; tries++) {
      if (real.Testall(2, requests, &done, statuses) == MPI_SUCCESS && done) return true;
    }
  }
  return false;
}

}  // namespace

void check_all_ranks_have_shim(int rank, int size) {
  const int64_t seconds = read_init_timeout();
  // A dissemination barrier. In later rounds a rank may wait for a rank that is itself waiting. Those rounds have a
  // longer timeout, so that the neighbour of the missing rank reports first.
  for (int64_t distance = 1; distance < size; distance *= 2) {
    const int from = (rank - distance + size) % size;
    if (exchange_empty_messages((rank + distance) % size, from, distance == 1 ? seconds : 2 * seconds)) continue;
    fprintf(
        stderr,
        "offramp: rank %d has not loaded the shim, or is more than %lld s late in MPI_Init. Every rank must preload "
        "it: check that its path exists on every node, and that the launcher passes LD_PRELOAD on. "
        "OFFRAMP_MPI_INIT_TIMEOUT sets the seconds to wait%s\n",
        from, static_cast<long long>(seconds), is_site_wide ? ". `module unload offramp` turns the shim off" : "");
    // MPICH's launcher drops unread output when a rank aborts.
    sleep(1);
    PMPI_Abort(MPI_COMM_WORLD, 1);
  }
}

}  // namespace shim
