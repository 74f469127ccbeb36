// Describes each collective. A call goes straight to MPI only for what MPI requires to be equal on all ranks, or for an
// argument that MPI is about to reject. `function` is MPI's own non-blocking form of it.
#include "routing.h"

namespace shim {
namespace {

int size_of_comm(MPI_Comm comm) {
  int size = 0;
  if (comm != MPI_COMM_NULL) PMPI_Comm_size(comm, &size);
  return size;
}

bool is_small(MPI_Count bytes) { return bytes < settings.min_bytes || bytes <= 0; }

const void* input_of(const void* send, void* receive) { return send == MPI_IN_PLACE ? receive : send; }

// In place, the program may pass anything.
MPI_Datatype type_sent(const void* send, MPI_Datatype type) { return send == MPI_IN_PLACE ? MPI_DATATYPE_NULL : type; }

template <auto function>
Attempt allreduce(const void* send, void* receive, MPI_Count count, MPI_Datatype type, MPI_Op op, MPI_Comm comm,
                  MPI_Request* request) {
  if (is_small(count * size_of(type))) return pass(kSmall);
  const auto elements = reduction_of(type, op);
  if (!elements) return pass(kReduction);
  const auto describe = [=](int, int) -> Collective {
    return {Buffer(input_of(send, receive), type, count), Buffer(receive, type, count), *elements};
  };
  const auto in_mpi = [=](auto) { return mpi_call<function>(send, receive, count, type, op); };
  return route({Kind::kAllreduce, comm, request, send == MPI_IN_PLACE}, describe, in_mpi);
}

template <auto function>
Attempt reduce(const void* send, void* receive, MPI_Count count, MPI_Datatype type, MPI_Op op, int root, MPI_Comm comm,
               MPI_Request* request) {
  // As on an intercommunicator, where the other arguments may then be anything.
  if (root < 0) return pass(kCommunicator);
  if (is_small(count * size_of(type))) return pass(kSmall);
  const auto elements = reduction_of(type, op);
  if (!elements) return pass(kReduction);
  const auto describe = [=](int rank, int) -> Collective {
    if (rank != root) return {Buffer(send, type, count), std::nullopt, *elements, root};
    return {Buffer(input_of(send, receive), type, count), Buffer(receive, type, count), *elements, root};
  };
  const auto in_mpi = [=](auto) { return mpi_call<function>(send, receive, count, type, op, root); };
  return route({Kind::kReduce, comm, request, send == MPI_IN_PLACE}, describe, in_mpi);
}

template <auto function>
Attempt bcast(void* data, MPI_Count count, MPI_Datatype type, int root, MPI_Comm comm, MPI_Request* request) {
  if (root < 0) return pass(kCommunicator);
  if (is_small(count * size_of(type))) return pass(kSmall);
  const auto describe = [=](int rank, int) {
    Collective collective{std::nullopt, std::nullopt, {}, root};
    (rank == root ? collective.input : collective.output) = Buffer(data, type, count);
    return collective;
  };
  const auto in_mpi = [=](auto hold) { return mpi_call<function>(data, count, hold.type(type), root); };
  return route({Kind::kBcast, comm, request}, describe, in_mpi);
}

// An allgather or an alltoall.
template <auto function, Kind kind>
Attempt exchange_blocks(const void* send, MPI_Count send_count, MPI_Datatype send_type, void* receive, MPI_Count count,
                        MPI_Datatype type, MPI_Comm comm, MPI_Request* request) {
  if (is_small(count * size_of(type) * size_of_comm(comm))) return pass(kSmall);
  const auto describe = [=](int rank, int size) -> Collective {
    const Buffer output(receive, type, size * count);
    const bool gathers = kind == Kind::kAllgather;
    if (send != MPI_IN_PLACE) return {Buffer(send, send_type, (gathers ? 1 : size) * send_count), output};
    return {gathers ? Buffer(receive, type, {{rank * count, count}}) : output, output};
  };
  const auto in_mpi = [=](auto hold) {
    return mpi_call<function>(send, send_count, hold.type(type_sent(send, send_type)), receive, count, hold.type(type));
  };
  return route({kind, comm, request, send == MPI_IN_PLACE}, describe, in_mpi);
}

// No rank knows how much the others move, so one whose own part is small refuses the call.
template <auto function, class Count, class Displacement>
Attempt alltoallv(const void* send, const Count* send_counts, const Displacement* send_displacements,
                  MPI_Datatype send_type, void* receive, const Count* counts, const Displacement* displacements,
                  MPI_Datatype type, MPI_Comm comm, MPI_Request* request) {
  if (!settings.alltoallv) return pass(kAlltoallv);
  const bool in_place = send == MPI_IN_PLACE;
  if (in_place) send_counts = counts, send_displacements = displacements, send_type = type;
  if (!counts || !displacements || !send_counts || !send_displacements) return pass(kInvalid);
  int inter = 1;
  if (comm != MPI_COMM_NULL) PMPI_Comm_test_inter(comm, &inter);
  // There the arrays have the size of the other group.
  if (inter) return pass(kCommunicator);
  MPI_Count sent = 0, received = 0;
  for (int rank = size_of_comm(comm); rank-- > 0;) sent += send_counts[rank], received += counts[rank];
  Site site{Kind::kAlltoallv, comm, request, in_place};
  if (std::max(sent * size_of(send_type), received * size_of(type)) < settings.min_bytes) site.refusal = kSmall;

  const auto describe = [=](int, int size) -> Collective {
    const auto blocks = [size](const Count* counts, const Displacement* displacements) {
      std::vector<Buffer::Block> all;
      for (int rank = 0; rank < size; rank++) all.push_back({displacements[rank], counts[rank]});
      return all;
    };
    const Buffer input(input_of(send, receive), send_type, blocks(send_counts, send_displacements));
    const Buffer output(receive, type, blocks(counts, displacements));
    return {input, output, {}, 0, input.block_bytes(), output.block_bytes()};
  };
  const auto in_mpi = [=](auto hold) {
    return mpi_call<function>(send, hold.array(send_counts), hold.array(send_displacements), hold.type(send_type),
                              receive, hold.array(counts), hold.array(displacements), hold.type(type));
  };
  return route(site, describe, in_mpi);
}

template <auto function>
Attempt reduce_scatter_block(const void* send, void* receive, MPI_Count count, MPI_Datatype type, MPI_Op op,
                             MPI_Comm comm, MPI_Request* request) {
  if (is_small(count * size_of(type) * size_of_comm(comm))) return pass(kSmall);
  const auto elements = reduction_of(type, op);
  if (!elements) return pass(kReduction);
  const auto describe = [=](int, int size) -> Collective {
    return {Buffer(input_of(send, receive), type, size * count), Buffer(receive, type, count), *elements};
  };
  const auto in_mpi = [=](auto) { return mpi_call<function>(send, receive, count, type, op); };
  return route({Kind::kReduceScatter, comm, request, send == MPI_IN_PLACE}, describe, in_mpi);
}

template <auto function, class Count>
Attempt reduce_scatter(const void* send, void* receive, const Count* counts, MPI_Datatype type, MPI_Op op,
                       MPI_Comm comm, MPI_Request* request) {
  if (!counts) return pass(kInvalid);
  MPI_Count total = 0;
  for (int rank = size_of_comm(comm); rank-- > 0; total += counts[rank]) {
    if (counts[rank] < 0) return pass(kInvalid);
  }
  if (is_small(total * size_of(type))) return pass(kSmall);
  const auto elements = reduction_of(type, op);
  if (!elements) return pass(kReduction);
  const auto describe = [=](int rank, int size) -> Collective {
    std::vector<uint64_t> blocks(counts, counts + size);
    for (uint64_t& block : blocks) block *= size_of(type) / elements->bytes;
    return {Buffer(input_of(send, receive), type, total), Buffer(receive, type, counts[rank]), *elements, 0, blocks};
  };
  const auto in_mpi = [=](auto hold) { return mpi_call<function>(send, receive, hold.array(counts), type, op); };
  return route({Kind::kReduceScatter, comm, request, send == MPI_IN_PLACE}, describe, in_mpi);
}

template <auto function, auto attempt, class... Arguments>
int blocking(Arguments... arguments) {
  const Attempt code = attempt(arguments..., nullptr);
  return code ? *code : (real.*function)(arguments...);
}

template <auto function, auto attempt, class... Arguments>
int nonblocking(Arguments... arguments) {
  const Attempt code = attempt(arguments...);
  return code ? *code : (real.*function)(arguments...);
}

}  // namespace

#define HOOK(name, iname, attempt, ...)                                   \
  hooks.name = blocking<&Mpi::name, attempt<&Mpi::iname, ##__VA_ARGS__>>; \
  hooks.iname = nonblocking<&Mpi::iname, attempt<&Mpi::iname, ##__VA_ARGS__>>

#define HOOK_ALL(c, Count, Displacement)                                \
  HOOK(Allreduce##c, Iallreduce##c, allreduce);                         \
  HOOK(Reduce##c, Ireduce##c, reduce);                                  \
  HOOK(Bcast##c, Ibcast##c, bcast);                                     \
  HOOK(Allgather##c, Iallgather##c, exchange_blocks, Kind::kAllgather); \
  HOOK(Alltoall##c, Ialltoall##c, exchange_blocks, Kind::kAlltoall);    \
  HOOK(Alltoallv##c, Ialltoallv##c, alltoallv, Count, Displacement);    \
  HOOK(Reduce_scatter##c, Ireduce_scatter##c, reduce_scatter, Count);   \
  HOOK(Reduce_scatter_block##c, Ireduce_scatter_block##c, reduce_scatter_block)

void hook_collectives(Mpi& hooks) {
  HOOK_ALL(, int, int);
#if HAS_MPI(4, 0)
  HOOK_ALL(_c, MPI_Count, MPI_Aint);
#endif
}

}  // namespace shim
