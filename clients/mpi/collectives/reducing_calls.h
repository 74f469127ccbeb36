// Describes to `route` each reduction. `function` is MPI's non-blocking form of the collective.
#pragma once

#include "routing.h"

namespace shim {

// An allreduce, a scan or an exscan.
template <auto function>
RouteResult allreduce(const Invocation& invocation, const void* send, void* receive, MPI_Count count, MPI_Datatype type,
                      MPI_Op op) {
  const auto elements = reduction_of(type, op);
  if (!elements) return pass_through(kReduction);
  const auto describe = [&](int rank, int) -> Collective {
    const Buffer input(input_of(send, receive), type, count);
    if (invocation.kind == Kind::kExscan && rank == 0) return {input, std::nullopt, *elements};
    return {input, Buffer(receive, type, count), *elements};
  };
  const auto in_mpi = [&](auto) { return mpi_call<function>(send, receive, count, type, op); };
  return route({invocation, count * size_of(type), send == MPI_IN_PLACE, elements->is_exact}, describe, in_mpi);
}

template <auto function>
RouteResult reduce(const Invocation& invocation, const void* send, void* receive, MPI_Count count, MPI_Datatype type,
                   MPI_Op op, int root) {
  const auto elements = reduction_of(type, op);
  if (!elements) return pass_through(kReduction);
  const auto describe = [&](int rank, int) -> Collective {
    if (rank != root) return {Buffer(send, type, count), std::nullopt, *elements, root};
    return {Buffer(input_of(send, receive), type, count), Buffer(receive, type, count), *elements, root};
  };
  const auto in_mpi = [&](auto) { return mpi_call<function>(send, receive, count, type, op, root); };
  return route({invocation, count * size_of(type), send == MPI_IN_PLACE, elements->is_exact}, describe, in_mpi);
}

template <auto function>
RouteResult reduce_scatter_block(const Invocation& invocation, const void* send, void* receive, MPI_Count count,
                                 MPI_Datatype type, MPI_Op op) {
  const auto elements = reduction_of(type, op);
  if (!elements) return pass_through(kReduction);
  const MPI_Count total = count * invocation.communicator.size;
  const auto describe = [&](int, int) -> Collective {
    return {Buffer(input_of(send, receive), type, total), Buffer(receive, type, count), *elements};
  };
  const auto in_mpi = [&](auto) { return mpi_call<function>(send, receive, count, type, op); };
  return route({invocation, total * size_of(type), send == MPI_IN_PLACE, elements->is_exact}, describe, in_mpi);
}

template <auto function, class Count>
RouteResult reduce_scatter(const Invocation& invocation, const void* send, void* receive, const Count* counts,
                           MPI_Datatype type, MPI_Op op) {
  const int size = invocation.communicator.size;
  const MPI_Count total = sum_of(counts, size);
  if (total < 0) return pass_through(kInvalid);
  if (is_small(total * size_of(type))) return pass_through(kSmall);
  const auto elements = reduction_of(type, op);
  if (!elements) return pass_through(kReduction);
  const auto describe = [&](int rank, int) -> Collective {
    std::vector<uint64_t> blocks(counts, counts + size);
    for (uint64_t& block : blocks) block *= size_of(type) / elements->bytes;
    return {Buffer(input_of(send, receive), type, total), Buffer(receive, type, counts[rank]), *elements, 0, blocks};
  };
  const auto in_mpi = [&](auto hold) { return mpi_call<function>(send, receive, hold.array(counts, size), type, op); };
  return route({invocation, total * size_of(type), send == MPI_IN_PLACE, elements->is_exact}, describe, in_mpi);
}

}  // namespace shim
