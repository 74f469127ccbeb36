// Decides where each collective goes. Every test here is of something that MPI requires to be equal on all ranks, or
// else of an argument that MPI is about to reject.
#include "offload.h"
#include "report.h"

namespace shim {
namespace {

// An MPI error code, or nothing for a call that goes to MPI.
using Attempt = std::optional<int>;

// Where a call is to be made.
struct Site {
  MPI_Comm comm;
  // Null if the call is blocking.
  MPI_Request* request;

  int size() const {
    int size = 0;
    if (comm != MPI_COMM_NULL) PMPI_Comm_size(comm, &size);
    return size;
  }
};

bool is_small(MPI_Count bytes) { return bytes < settings.min_bytes || bytes <= 0; }

// `describe` gets this rank and the communicator's size. Kept out of line, so that a small call pays for none of it.
template <class Describe>
__attribute__((noinline)) Attempt offload(Site site, Describe describe) {
  auto communicator = site.comm == MPI_COMM_NULL ? nullptr : find_communicator(site.comm);
  if (!communicator) return pass(kCommunicator);
  Collective collective = describe(communicator->rank, communicator->size);
  const auto is_sound = [](const std::optional<Buffer>& buffer) { return !buffer || buffer->is_valid(); };
  if (collective.root >= communicator->size || !is_sound(collective.input) || !is_sound(collective.output)) {
    return pass(kInvalid);
  }
  return track(std::make_unique<Offload>(site.comm, std::move(communicator), std::move(collective)), site.request);
}

const void* input_of(const void* send, void* receive) { return send == MPI_IN_PLACE ? receive : send; }

Attempt allreduce(const void* send, void* receive, MPI_Count count, MPI_Datatype type, MPI_Op op, MPI_Comm comm,
                  MPI_Request* request) {
  if (is_small(count * size_of(type))) return pass(kSmall);
  const auto elements = reduction_of(type, op);
  if (!elements) return pass(kReduction);
  return offload({comm, request}, [=](int, int) -> Collective {
    return {OFFRAMP_ALLREDUCE, Buffer(input_of(send, receive), type, count), Buffer(receive, type, count), *elements};
  });
}

Attempt reduce(const void* send, void* receive, MPI_Count count, MPI_Datatype type, MPI_Op op, int root, MPI_Comm comm,
               MPI_Request* request) {
  // As on an intercommunicator, where the other arguments may then be anything.
  if (root < 0) return pass(kCommunicator);
  if (is_small(count * size_of(type))) return pass(kSmall);
  const auto elements = reduction_of(type, op);
  if (!elements) return pass(kReduction);
  return offload({comm, request}, [=](int rank, int) -> Collective {
    if (rank != root) return {OFFRAMP_REDUCE, Buffer(send, type, count), std::nullopt, *elements, root};
    const Buffer input(input_of(send, receive), type, count);
    return {OFFRAMP_REDUCE, input, Buffer(receive, type, count), *elements, root};
  });
}

Attempt bcast(void* data, MPI_Count count, MPI_Datatype type, int root, MPI_Comm comm, MPI_Request* request) {
  if (root < 0) return pass(kCommunicator);
  if (is_small(count * size_of(type))) return pass(kSmall);
  return offload({comm, request}, [=](int rank, int) {
    Collective collective{OFFRAMP_BROADCAST, std::nullopt, std::nullopt, {}, root};
    (rank == root ? collective.input : collective.output) = Buffer(data, type, count);
    return collective;
  });
}

Attempt allgather(const void* send, MPI_Count send_count, MPI_Datatype send_type, void* receive, MPI_Count count,
                  MPI_Datatype type, MPI_Comm comm, MPI_Request* request) {
  const Site site{comm, request};
  if (is_small(count * size_of(type) * site.size())) return pass(kSmall);
  return offload(site, [=](int rank, int size) -> Collective {
    const Buffer input =
        send == MPI_IN_PLACE ? Buffer(receive, type, {{rank * count, count}}) : Buffer(send, send_type, send_count);
    return {OFFRAMP_ALLGATHER, input, Buffer(receive, type, size * count)};
  });
}

Attempt alltoall(const void* send, MPI_Count send_count, MPI_Datatype send_type, void* receive, MPI_Count count,
                 MPI_Datatype type, MPI_Comm comm, MPI_Request* request) {
  const Site site{comm, request};
  if (is_small(count * size_of(type) * site.size())) return pass(kSmall);
  return offload(site, [=](int, int size) -> Collective {
    const Buffer output(receive, type, size * count);
    return {OFFRAMP_ALLTOALL, send == MPI_IN_PLACE ? output : Buffer(send, send_type, size * send_count), output};
  });
}

// No rank knows how much the others move, so there is no threshold.
template <class Count, class Displacement>
Attempt alltoallv(const void* send, const Count* send_counts, const Displacement* send_displacements,
                  MPI_Datatype send_type, void* receive, const Count* counts, const Displacement* displacements,
                  MPI_Datatype type, MPI_Comm comm, MPI_Request* request) {
  if (!settings.alltoallv) return pass(kAlltoallv);
  if (!counts || !displacements || (send != MPI_IN_PLACE && (!send_counts || !send_displacements))) {
    return pass(kInvalid);
  }
  return offload({comm, request}, [=](int, int size) -> Collective {
    const auto blocks = [size](const Count* counts, const Displacement* displacements) {
      std::vector<Buffer::Block> all;
      for (int rank = 0; rank < size; rank++) all.push_back({displacements[rank], counts[rank]});
      return all;
    };
    const Buffer output(receive, type, blocks(counts, displacements));
    const Buffer input =
        send == MPI_IN_PLACE ? output : Buffer(send, send_type, blocks(send_counts, send_displacements));
    return {OFFRAMP_ALLTOALL, input, output, {}, 0, input.block_bytes(), output.block_bytes()};
  });
}

Attempt reduce_scatter_block(const void* send, void* receive, MPI_Count count, MPI_Datatype type, MPI_Op op,
                             MPI_Comm comm, MPI_Request* request) {
  const Site site{comm, request};
  if (is_small(count * size_of(type) * site.size())) return pass(kSmall);
  const auto elements = reduction_of(type, op);
  if (!elements) return pass(kReduction);
  return offload(site, [=](int, int size) -> Collective {
    const Buffer input(input_of(send, receive), type, size * count);
    return {OFFRAMP_REDUCE_SCATTER, input, Buffer(receive, type, count), *elements};
  });
}

template <class Count>
Attempt reduce_scatter(const void* send, void* receive, const Count* counts, MPI_Datatype type, MPI_Op op,
                       MPI_Comm comm, MPI_Request* request) {
  const Site site{comm, request};
  if (!counts) return pass(kInvalid);
  MPI_Count total = 0;
  for (int rank = site.size(); rank-- > 0; total += counts[rank]) {
    if (counts[rank] < 0) return pass(kInvalid);
  }
  if (is_small(total * size_of(type))) return pass(kSmall);
  const auto elements = reduction_of(type, op);
  if (!elements) return pass(kReduction);
  return offload(site, [=](int rank, int size) -> Collective {
    std::vector<uint64_t> blocks(counts, counts + size);
    for (uint64_t& block : blocks) block *= size_of(type) / elements->bytes;
    const Buffer input(input_of(send, receive), type, total);
    return {OFFRAMP_REDUCE_SCATTER, input, Buffer(receive, type, counts[rank]), *elements, 0, blocks};
  });
}

template <auto function, auto attempt, class... Arguments>
int blocking(Arguments... arguments) {
  const Attempt code = !client ? pass(kNoAgent) : !settings.blocking ? pass(kBlocking) : attempt(arguments..., nullptr);
  return code ? *code : (real.*function)(arguments...);
}

template <auto function, auto attempt, class... Arguments>
int nonblocking(Arguments... arguments) {
  const Attempt code = !client ? pass(kNoAgent) : attempt(arguments...);
  return code ? *code : (real.*function)(arguments...);
}

}  // namespace

#define HOOK(name, iname, ...)                    \
  hooks.name = blocking<&Mpi::name, __VA_ARGS__>; \
  hooks.iname = nonblocking<&Mpi::iname, __VA_ARGS__>

#define HOOK_ALL(c, Count, Displacement)                              \
  HOOK(Allreduce##c, Iallreduce##c, allreduce);                       \
  HOOK(Reduce##c, Ireduce##c, reduce);                                \
  HOOK(Bcast##c, Ibcast##c, bcast);                                   \
  HOOK(Allgather##c, Iallgather##c, allgather);                       \
  HOOK(Alltoall##c, Ialltoall##c, alltoall);                          \
  HOOK(Alltoallv##c, Ialltoallv##c, alltoallv<Count, Displacement>);  \
  HOOK(Reduce_scatter##c, Ireduce_scatter##c, reduce_scatter<Count>); \
  HOOK(Reduce_scatter_block##c, Ireduce_scatter_block##c, reduce_scatter_block)

void hook_collectives(Mpi& hooks) {
  HOOK_ALL(, int, int);
#if HAS_MPI(4, 0)
  HOOK_ALL(_c, MPI_Count, MPI_Aint);
#endif
}

}  // namespace shim
