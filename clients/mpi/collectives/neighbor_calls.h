// Describes to `route` each neighbourhood collective. `function` is MPI's non-blocking form of the collective.
#pragma once

#include "moving_calls.h"

namespace shim {

// `in_mpi` gets the numbers of destinations and of sources too.
template <class Input, class Output, class InMpi>
RouteResult among_neighbors(const Invocation& invocation, const Input& input, const Output& output,
                            const InMpi& in_mpi) {
  const Neighbors* const neighbors = invocation.communicator.find_neighbors(invocation.comm);
  if (!neighbors) return pass_through(kNeighbors);
  const int destinations = neighbors->destinations.size(), sources = neighbors->sources.size();
  const MPI_Count sent = input.bytes(destinations), received = output.bytes(sources);
  if (sent < 0 || received < 0) return pass_through(kInvalid);
  const auto describe = [&](int, int size) {
    return alltoall_of(input.by_rank(neighbors->destinations, size), output.by_rank(neighbors->sources, size));
  };
  return route({invocation, std::max(sent, received)}, describe,
               [&](auto hold) { return in_mpi(hold, destinations, sources); });
}

// A neighbourhood allgather if `Placing` is Repeated, and an alltoall if it is Adjacent.
template <auto function, class Placing>
RouteResult neighbor_blocks(const Invocation& invocation, const void* send, MPI_Count send_count,
                            MPI_Datatype send_type, void* receive, MPI_Count count, MPI_Datatype type) {
  const auto in_mpi = [&](auto hold, int, int) {
    return mpi_call<function>(send, send_count, hold.type(send_type), receive, count, hold.type(type));
  };
  return among_neighbors(invocation, Blocks{send, send_count, Placing{}, send_type},
                         Blocks{receive, count, Adjacent{}, type}, in_mpi);
}

template <auto function, class Count, class Displacement>
RouteResult neighbor_allgatherv(const Invocation& invocation, const void* send, MPI_Count send_count,
                                MPI_Datatype send_type, void* receive, const Count* counts,
                                const Displacement* displacements, MPI_Datatype type) {
  const auto in_mpi = [&](auto hold, int, int sources) {
    return mpi_call<function>(send, send_count, hold.type(send_type), receive, hold.array(counts, sources),
                              hold.array(displacements, sources), hold.type(type));
  };
  return among_neighbors(invocation, Blocks{send, send_count, Repeated{}, send_type},
                         Blocks{receive, counts, displacements, type}, in_mpi);
}

// A neighbourhood alltoallv, or an alltoallw if `Types` is an array.
template <auto function, class Count, class Displacement, class Types>
RouteResult neighbor_alltoallv(const Invocation& invocation, const void* send, const Count* send_counts,
                               const Displacement* send_displacements, Types send_types, void* receive,
                               const Count* counts, const Displacement* displacements, Types types) {
  const auto in_mpi = [&](auto hold, int destinations, int sources) {
    return mpi_call<function>(send, hold.array(send_counts, destinations), hold.array(send_displacements, destinations),
                              hold.types(send_types, send_counts, destinations), receive, hold.array(counts, sources),
                              hold.array(displacements, sources), hold.types(types, counts, sources));
  };
  return among_neighbors(invocation, Blocks{send, send_counts, send_displacements, send_types},
                         Blocks{receive, counts, displacements, types}, in_mpi);
}

}  // namespace shim
