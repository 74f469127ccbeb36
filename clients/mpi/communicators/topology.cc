#include "topology.h"

#include <algorithm>

namespace shim {
namespace {

bool has_repeats(std::vector<int> ranks) {
  ranks.erase(std::remove(ranks.begin(), ranks.end(), MPI_PROC_NULL), ranks.end());
  std::sort(ranks.begin(), ranks.end());
  return std::adjacent_find(ranks.begin(), ranks.end()) != ranks.end();
}

std::vector<int> cartesian_neighbors_of(MPI_Comm comm) {
  int dimensions;
  PMPI_Cartdim_get(comm, &dimensions);
  std::vector<int> ranks(2 * dimensions);
  for (int i = 0; i < dimensions; i++) PMPI_Cart_shift(comm, i, 1, &ranks[2 * i], &ranks[2 * i + 1]);
  return ranks;
}

std::vector<int> graph_neighbors_of(MPI_Comm comm) {
  int rank, count;
  PMPI_Comm_rank(comm, &rank);
  PMPI_Graph_neighbors_count(comm, rank, &count);
  std::vector<int> ranks(count);
  if (count > 0) PMPI_Graph_neighbors(comm, rank, count, ranks.data());
  return ranks;
}

}  // namespace

Neighbors neighbors_of(MPI_Comm comm) {
  int topology;
  PMPI_Topo_test(comm, &topology);
  if (topology != MPI_DIST_GRAPH) {
    const auto ranks = topology == MPI_CART ? cartesian_neighbors_of(comm) : graph_neighbors_of(comm);
    return {ranks, ranks};
  }
  int in, out, is_weighted;
  PMPI_Dist_graph_neighbors_count(comm, &in, &out, &is_weighted);
  // One spare element, as MPI may reject a null pointer.
  std::vector<int> sources(in + 1), destinations(out + 1), weights(in + out + 2);
  PMPI_Dist_graph_neighbors(comm, in, sources.data(), weights.data(), out, destinations.data(), &weights[in + 1]);
  sources.pop_back();
  destinations.pop_back();
  return {sources, destinations};
}

bool has_supported_topology(MPI_Comm comm) {
  int topology;
  PMPI_Topo_test(comm, &topology);
  if (topology == MPI_UNDEFINED) return false;
  const auto [sources, destinations] = neighbors_of(comm);
  int usable = sources.size() + destinations.size() > 0 && !has_repeats(sources) && !has_repeats(destinations);
  // In a Cartesian grid every rank gets the same answer, so no allreduce is needed.
  if (topology == MPI_CART) return usable;
  // Non-blocking, because in Open MPI 5 a communicator's first blocking collective creates more communicators.
  MPI_Request request;
  if (real.Iallreduce(MPI_IN_PLACE, &usable, 1, MPI_INT, MPI_MIN, comm, &request)) return false;
  return real.Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS && usable;
}

}  // namespace shim
