// Each intracommunicator's group on the DPUs. Either all its ranks have one, or none has.
#pragma once

#include <vector>

#include "fallback.h"

namespace shim {

struct Communicator {
  int rank = 0, size = 0;
  // Null if a rank is not direct.
  std::shared_ptr<Group> group;
  // Both name the group within the job, so that it can be used again.
  int64_t id = 0;
  std::vector<int> world_ranks;
  std::shared_ptr<Fallback> fallback;
  std::atomic<bool> freed = false;
};

// Asks this rank's agent for a DPU, and learns whether the rank is direct and where other ranks can meet it.
Outcome find_own_agent(int rank);
// Collective. On failure, `complaint` is set on exactly one rank.
bool adopt_world(std::string& complaint);
// Null if the shim has not adopted it.
std::shared_ptr<Communicator> find_communicator(MPI_Comm comm);

}  // namespace shim
