// The neighbours of a rank. To the DPUs, a neighbourhood collective is an alltoall in which most blocks are empty.
#pragma once

#include <vector>

#include "../shim.h"

namespace shim {

// In the order of their blocks. Either may have MPI_PROC_NULL.
struct Neighbors {
  std::vector<int> sources, destinations;
};

// Of a communicator that has a topology.
Neighbors neighbors_of(MPI_Comm comm);
// Collective. False if it has none. Also false if some rank has no neighbours, as programs let such a rank skip the
// calls; or if it has one twice, as MPIs differ on which block goes where.
bool has_supported_topology(MPI_Comm comm);

}  // namespace shim
