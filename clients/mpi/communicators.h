// Each intracommunicator's group on the DPUs. Either all its ranks have one, or none has.
#pragma once

#include <vector>

#include "backoff.h"
#include "fallback.h"

namespace shim {

// The collectives that are offloaded.
enum class Kind { kAllreduce, kReduce, kBcast, kAllgather, kAlltoall, kAlltoallv, kReduceScatter };
constexpr int kKinds = static_cast<int>(Kind::kReduceScatter) + 1;

struct Communicator {
  int rank = 0, size = 0;
  // The join or the split that makes the group. Only after MPI_Comm_idup can it be pending, or fail.
  std::shared_ptr<Call> formation;
  // Both name the group within the job, so that it can be used again. 0 if it cannot.
  int64_t id = 0;
  std::vector<int> world_ranks;
  std::shared_ptr<Fallback> fallback;
  // By kind.
  const std::shared_ptr<Backoff[]> backoffs{new Backoff[kKinds]};
  std::atomic<bool> freed = false;

  std::shared_ptr<Backoff> backoff_of(Kind kind) const { return {backoffs, &backoffs[static_cast<int>(kind)]}; }
};

// Asks this rank's agent for a DPU, the kind of link to it, and the address at which other ranks can meet.
Outcome find_own_agent(int rank, std::string& link);
// Collective. On failure, `complaint` is set on exactly one rank.
bool adopt_world(std::string& complaint);
// Null if its collectives are MPI's.
std::shared_ptr<Communicator> find_communicator(MPI_Comm comm);

}  // namespace shim
