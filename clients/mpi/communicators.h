// Each intracommunicator's group on the DPUs. Either all its ranks have one, or none has.
#pragma once

#include <vector>

#include "calls.h"

namespace shim {

struct Communicator {
  int rank = 0, size = 0;
  // The join or the split that makes the group. Only after MPI_Comm_idup can it be pending, or fail.
  std::shared_ptr<Call> formation;
  // Both name the group within the job, so that it can be used again. 0 if it cannot.
  int64_t id = 0;
  std::vector<int> world_ranks;
  std::atomic<bool> freed = false;
};

// Asks this rank's agent for a DPU, and for the address at which other ranks can meet.
Outcome find_own_agent(int rank);
// Collective. On failure, `complaint` is set on exactly one rank.
bool adopt_world(std::string& complaint);
// Null if its collectives are MPI's.
std::shared_ptr<Communicator> find_communicator(MPI_Comm comm);

}  // namespace shim
