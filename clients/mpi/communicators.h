// Each intracommunicator's group on the DPUs. Either all its ranks have one, or none has.
#pragma once

#include <vector>

#include "fallback.h"

namespace shim {

struct Communicator {
  int rank = 0, size = 0;
  std::shared_ptr<Group> group;
  // Both name the group within the job, so that it can be used again.
  int64_t id = 0;
  std::vector<int> world_ranks;
  std::shared_ptr<Fallback> fallback;
  std::atomic<bool> freed = false;
};

// Asks this rank's agent for a DPU, the kind of link to it, and the address at which other ranks can meet.
Outcome find_own_agent(int rank, std::string& link);
// Collective. On failure, `complaint` is set on exactly one rank.
bool adopt_world(std::string& complaint);
// Null if its collectives are MPI's.
std::shared_ptr<Communicator> find_communicator(MPI_Comm comm);

}  // namespace shim
