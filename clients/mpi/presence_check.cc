// A rank with no shim takes no part in the shim's collectives, and would leave the others waiting for ever. Only a
// deadline can tell. Messages between pairs find that rank, and cannot be taken for part of a collective of its own.
#include <unistd.h>

#include <cstdio>

#include "shim.h"

namespace shim {
namespace {

// The largest that every MPI allows.
constexpr int kTag = 32767;
constexpr int kPollsPerSecond = 1000;

// Time is counted in polls, so that a job that was suspended is not ended as it resumes.
bool exchange_empty_messages(int to, int from, int64_t seconds) {
  MPI_Request requests[2];
  MPI_Status statuses[2];
  real.Irecv(nullptr, 0, MPI_BYTE, from, kTag, MPI_COMM_WORLD, &requests[0]);
  real.Isend(nullptr, 0, MPI_BYTE, to, kTag, MPI_COMM_WORLD, &requests[1]);
  for (int64_t polls = 0; polls / kPollsPerSecond < seconds; polls++, usleep(1'000'000 / kPollsPerSecond)) {
    // Making a connection takes MPI several turns.
    for (int tries = 0, done = 0; tries < 16; tries++) {
      if (real.Testall(2, requests, &done, statuses) == MPI_SUCCESS && done) return true;
    }
  }
  return false;
}

}  // namespace

void check_all_ranks_have_shim(int rank, int size) {
  const int64_t seconds = read_init_timeout();
  // A dissemination barrier. After its first round a rank may be waiting for one that is itself waiting, so it gives
  // the neighbour of the missing rank time to speak first.
  for (int64_t distance = 1; distance < size; distance *= 2) {
    const int from = (rank - distance + size) % size;
    if (exchange_empty_messages((rank + distance) % size, from, distance == 1 ? seconds : 2 * seconds)) continue;
    fprintf(
        stderr,
        "offramp: rank %d has not loaded the shim, or is more than %lld s late in MPI_Init. Every rank must preload "
        "it: check that its path exists on every node, and that the launcher passes LD_PRELOAD on. "
        "OFFRAMP_MPI_INIT_TIMEOUT sets the seconds to wait%s\n",
        from, static_cast<long long>(seconds), is_site_wide ? ". `module unload offramp` turns the shim off" : "");
    // MPICH's launcher drops what it has not yet read when it hears of an abort.
    sleep(1);
    PMPI_Abort(MPI_COMM_WORLD, 1);
  }
}

}  // namespace shim
