// The neighbours of a rank. To the DPUs, a neighbourhood collective is an alltoall in which most blocks are empty.
#pragma once

#include <vector>

#include "../shim.h"

namespace shim {

// Each list is in the order of the blocks, and may contain MPI_PROC_NULL.
struct Neighbors {
  std::vector<int> sources, destinations;
};

// `comm` must have a topology.
Neighbors neighbors_of(MPI_Comm comm);
// Collective. False if `comm` has no topology. Also false if a rank has no neighbours, because programs let such a rank
// skip the calls, or has the same neighbour twice, because MPIs differ on the order of those blocks.
bool has_supported_topology(MPI_Comm comm);

}  // namespace shim
