// Describes to `route` each collective that only moves data. `function` is MPI's non-blocking form of the collective.
#pragma once

#include <numeric>

#include "routing.h"

namespace shim {

// Where MPI ignores a type, the program may pass anything.
inline MPI_Datatype type_if(bool is_used, MPI_Datatype type) { return is_used ? type : MPI_DATATYPE_NULL; }

// `all` is empty on a rank that has only its own block.
inline Collective gather_of(const void* own, MPI_Count count, MPI_Datatype type, std::optional<Buffer> all, int rank,
                            int root) {
  Collective collective{std::nullopt, std::move(all), {}, root};
  collective.input =
      own == MPI_IN_PLACE && collective.output ? collective.output->block(rank) : Buffer(own, type, count);
  if (!collective.output) return collective;
  const std::vector<uint64_t> blocks = collective.output->block_bytes();
  collective.own_offset = std::accumulate(blocks.begin(), blocks.begin() + rank, uint64_t{0});
  return collective;
}

inline Collective scatter_of(std::optional<Buffer> all, const void* own, MPI_Count count, MPI_Datatype type, int root) {
  if (own == MPI_IN_PLACE && all) return {std::move(all), std::nullopt, {}, root};
  return {std::move(all), Buffer(own, type, count), {}, root};
}

inline Collective alltoall_of(const Buffer& input, const Buffer& output) {
  return {input, output, {}, 0, input.block_bytes(), output.block_bytes()};
}

template <auto function>
RouteResult bcast(const Invocation& invocation, void* data, MPI_Count count, MPI_Datatype type, int root) {
  const auto describe = [&](int rank, int) {
    Collective collective{std::nullopt, std::nullopt, {}, root};
    (rank == root ? collective.input : collective.output) = Buffer(data, type, count);
    return collective;
  };
  const auto in_mpi = [&](auto hold) { return mpi_call<function>(data, count, hold.type(type), root); };
  return route({invocation, count * size_of(type)}, describe, in_mpi);
}

// A gather, or an allgather if `root` is absent.
template <auto function, class... Root>
RouteResult gather(const Invocation& invocation, const void* send, MPI_Count send_count, MPI_Datatype send_type,
                   void* receive, MPI_Count count, MPI_Datatype type, Root... root) {
  const bool in_place = send == MPI_IN_PLACE, receives = ((invocation.communicator.rank == root) && ...);
  const auto describe = [&](int rank, int size) {
    const auto all = receives ? std::optional(Blocks{receive, count, Adjacent{}, type}.all(size)) : std::nullopt;
    return gather_of(send, send_count, send_type, all, rank, (0 + ... + root));
  };
  const auto in_mpi = [&](auto hold) {
    return mpi_call<function>(send, send_count, hold.type(type_if(!in_place, send_type)), receive, count,
                              hold.type(type_if(receives, type)), root...);
  };
  const MPI_Count block = in_place ? count * size_of(type) : send_count * size_of(send_type);
  return route({invocation, block * invocation.communicator.size, in_place}, describe, in_mpi);
}

// A gatherv, or an allgatherv if `root` is absent.
template <auto function, class Count, class Displacement, class... Root>
RouteResult gatherv(const Invocation& invocation, const void* send, MPI_Count send_count, MPI_Datatype send_type,
                    void* receive, const Count* counts, const Displacement* displacements, MPI_Datatype type,
                    Root... root) {
  const bool in_place = send == MPI_IN_PLACE, receives = ((invocation.communicator.rank == root) && ...);
  const int size = receives ? invocation.communicator.size : 0;
  const Blocks output{receive, counts, displacements, type};
  const MPI_Count bytes = receives ? output.bytes(size) : send_count * size_of(send_type);
  if (bytes < 0) return pass_through(kInvalid);
  const auto describe = [&](int rank, int) {
    const auto all = receives ? std::optional(output.all(size)) : std::nullopt;
    Collective collective = gather_of(send, send_count, send_type, all, rank, (0 + ... + root));
    if (all) collective.counts = all->block_bytes();
    return collective;
  };
  const auto in_mpi = [&](auto hold) {
    return mpi_call<function>(send, send_count, hold.type(type_if(!in_place, send_type)), receive,
                              hold.array(counts, size), hold.array(displacements, size),
                              hold.type(type_if(receives, type)), root...);
  };
  return route({invocation, bytes, in_place}, describe, in_mpi);
}

template <auto function>
RouteResult scatter(const Invocation& invocation, const void* send, MPI_Count send_count, MPI_Datatype send_type,
                    void* receive, MPI_Count count, MPI_Datatype type, int root) {
  const bool in_place = receive == MPI_IN_PLACE, sends = invocation.communicator.rank == root;
  const auto describe = [&](int, int size) {
    const auto all = sends ? std::optional(Buffer(send, send_type, size * send_count)) : std::nullopt;
    return scatter_of(all, receive, count, type, root);
  };
  const auto in_mpi = [&](auto hold) {
    return mpi_call<function>(send, send_count, hold.type(type_if(sends, send_type)), receive, count,
                              hold.type(type_if(!in_place, type)), root);
  };
  const MPI_Count block = in_place ? send_count * size_of(send_type) : count * size_of(type);
  return route({invocation, block * invocation.communicator.size, in_place}, describe, in_mpi);
}

template <auto function, class Count, class Displacement>
RouteResult scatterv(const Invocation& invocation, const void* send, const Count* counts,
                     const Displacement* displacements, MPI_Datatype send_type, void* receive, MPI_Count count,
                     MPI_Datatype type, int root) {
  const bool in_place = receive == MPI_IN_PLACE, sends = invocation.communicator.rank == root;
  const int size = sends ? invocation.communicator.size : 0;
  const Blocks input{send, counts, displacements, send_type};
  const MPI_Count bytes = sends ? input.bytes(size) : count * size_of(type);
  if (bytes < 0) return pass_through(kInvalid);
  const auto describe = [&](int, int) {
    Collective collective =
        scatter_of(sends ? std::optional(input.all(size)) : std::nullopt, receive, count, type, root);
    if (sends) collective.counts = collective.input->block_bytes();
    return collective;
  };
  const auto in_mpi = [&](auto hold) {
    return mpi_call<function>(send, hold.array(counts, size), hold.array(displacements, size),
                              hold.type(type_if(sends, send_type)), receive, count, hold.type(type_if(!in_place, type)),
                              root);
  };
  return route({invocation, bytes, in_place}, describe, in_mpi);
}

template <auto function>
RouteResult alltoall(const Invocation& invocation, const void* send, MPI_Count send_count, MPI_Datatype send_type,
                     void* receive, MPI_Count count, MPI_Datatype type) {
  const bool in_place = send == MPI_IN_PLACE;
  const auto describe = [&](int, int size) -> Collective {
    const Buffer output(receive, type, size * count);
    return {in_place ? output : Buffer(send, send_type, size * send_count), output};
  };
  const auto in_mpi = [&](auto hold) {
    return mpi_call<function>(send, send_count, hold.type(type_if(!in_place, send_type)), receive, count,
                              hold.type(type));
  };
  return route({invocation, count * size_of(type) * invocation.communicator.size, in_place}, describe, in_mpi);
}

// An alltoallv, or an alltoallw if `Types` is an array.
template <auto function, class Count, class Displacement, class Types>
RouteResult alltoallv(const Invocation& invocation, const void* send, const Count* send_counts,
                      const Displacement* send_displacements, Types send_types, void* receive, const Count* counts,
                      const Displacement* displacements, Types types) {
  const bool in_place = send == MPI_IN_PLACE;
  const int size = invocation.communicator.size;
  const Blocks output{receive, counts, displacements, types};
  const auto input = in_place ? output : Blocks{send, send_counts, send_displacements, send_types};
  const MPI_Count sent = input.bytes(size), received = output.bytes(size);
  if (sent < 0 || received < 0) return pass_through(kInvalid);
  const auto describe = [&](int, int) { return alltoall_of(input.all(size), output.all(size)); };
  const auto in_mpi = [&](auto hold) {
    return mpi_call<function>(send, hold.array(input.counts, size), hold.array(input.displacements, size),
                              hold.types(input.types, input.counts, size), receive, hold.array(counts, size),
                              hold.array(displacements, size), hold.types(types, counts, size));
  };
  return route({invocation, std::max(sent, received), in_place}, describe, in_mpi);
}

}  // namespace shim
