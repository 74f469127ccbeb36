// The group of MPI_COMM_WORLD, which is joined in MPI_Init and is the parent of every other.
#pragma once

#include <vector>

#include "calls.h"

namespace shim {

// Collective. On failure, `error` is set on exactly one rank.
bool join_world(int rank, int size, std::string& error);
std::shared_ptr<Group> world_group();

// Empty on every member if some ranks belong to another job, which may have no shim.
std::vector<int> world_ranks_of(MPI_Comm comm);
bool are_direct(const std::vector<int>& world_ranks);
// Never waits. The group forms once all those ranks have submitted a call to it, with the same `identity`.
std::shared_ptr<Group> derive_group(const std::vector<int>& world_ranks, uint64_t identity);

}  // namespace shim
