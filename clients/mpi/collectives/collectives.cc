// The hooks of all collectives. A call may go straight to MPI only because of a value that MPI requires to be equal on
// all ranks, or an argument that MPI will reject. Most calls are small, and reach MPI in a few instructions.
#include <tuple>

#include "../choice/choice.h"
#include "../communicators/communicators.h"
#include "../report.h"
#include "../requests/requests.h"
#include "neighbor_calls.h"
#include "reducing_calls.h"

namespace shim {
namespace {

// A call's arguments, as `kind` and `form` lay them out.
template <Kind kind, Form form, class... Arguments>
struct CallArguments {
  static constexpr size_t kComm = sizeof...(Arguments) - 1 - static_cast<int>(form);
  static constexpr bool kIsRooted = kind == Kind::kReduce || kind == Kind::kBcast ||
                                    collective_of(kind) == OFFRAMP_GATHER || collective_of(kind) == OFFRAMP_SCATTER;
  using All = std::tuple<Arguments...>;
  // Whether all the call's blocks have the same size.
  static constexpr bool kIsRegular = !is_uneven(kind) && kind != Kind::kAllgatherv &&
                                     !(kind == Kind::kReduceScatter && std::is_pointer_v<std::tuple_element_t<2, All>>);

  MPI_Comm comm() const { return std::get<kComm>(all); }

  MPI_Request* request() const {
    if constexpr (form == Form::kBlocking) return nullptr;
    if constexpr (form != Form::kBlocking) return std::get<sizeof...(Arguments) - 1>(all);
  }

  // A negative root is used on intercommunicators, and the other arguments may then be garbage.
  bool has_no_root() const {
    if constexpr (kIsRooted) return std::get<kComm - 1>(all) < 0;
    return false;
  }

  // For a regular call, an upper bound on the size of its larger buffer. It is 0 only if the call moves no data.
  template <auto size = size_of>
  MPI_Count most_bytes() const {
    if constexpr (kind == Kind::kBcast) {
      return bytes_at<1, size>();
    } else if constexpr (kind == Kind::kGather) {
      return world_size * (std::get<0>(all) == MPI_IN_PLACE ? bytes_at<4, size>() : bytes_at<1, size>());
    } else if constexpr (kind == Kind::kScatter) {
      return world_size * (std::get<3>(all) == MPI_IN_PLACE ? bytes_at<1, size>() : bytes_at<4, size>());
    } else if constexpr (kind == Kind::kAllgather || kind == Kind::kAlltoall) {
      return world_size * bytes_at<4, size>();
    } else {
      return (kind == Kind::kReduceScatter ? world_size : 1) * bytes_at<2, size>();
    }
  }

  template <size_t index, auto size>
  MPI_Count bytes_at() const {
    return std::get<index>(all) * size(std::get<index + 1>(all));
  }

  template <auto handler, size_t... index>
  RouteResult forward_to(Communicator& communicator, std::index_sequence<index...>) const {
    return handler({kind, form, comm(), communicator, request()}, std::get<index>(all)...);
  }

  const All all;
};

__attribute__((noinline)) void vote(Communicator& communicator, MPI_Comm comm) {
  const bool measures = settings.blocking == Mode::kMeasured || settings.nonblocking == Mode::kMeasured;
  measures && !communicator.find_bypass_reason(comm) ? communicator.choices.vote(comm)
                                                     : communicator.choices.stop_voting();
}

// Call this after a blocking call that synchronises.
__attribute__((always_inline)) inline int count_synchronising_call(int code, MPI_Comm comm) {
  Communicator* const communicator = code == MPI_SUCCESS ? find_communicator(comm) : nullptr;
  if (communicator && communicator->choices.count_synchronising_call()) vote(*communicator, comm);
  return code;
}

template <auto function, Kind kind, Form form, auto handler, class... Arguments>
__attribute__((noinline)) int route_or_call_mpi(Arguments... arguments) {
  using Call = CallArguments<kind, form, Arguments...>;
  const Call given{{arguments...}};
  if constexpr (form == Form::kPersistent) {
    if (const int code = (real.*function)(arguments...)) return code;
    has_persistent_collectives = true;
  }
  const auto try_routing = [&]() -> RouteResult {
    Communicator* const communicator = find_communicator(given.comm());
    if (!communicator || given.has_no_root()) return pass_through(kCommunicator);
    if (is_uneven(kind) && !settings.alltoallv) return pass_through(kAlltoallv);
    if constexpr (Call::kIsRegular) {
      if (is_small(given.most_bytes())) return pass_through(kSmall);
    }
    return given.template forward_to<handler>(*communicator, std::make_index_sequence<Call::kComm>());
  };
  const RouteResult routed = try_routing();
  const int code = routed ? *routed : form == Form::kPersistent ? MPI_SUCCESS : (real.*function)(arguments...);
  if constexpr (form == Form::kBlocking && synchronises(kind)) {
    if (code == MPI_SUCCESS && given.most_bytes() > 0) count_synchronising_call(code, given.comm());
  }
  return code;
}

template <auto function, Kind kind, Form form, auto handler, class... Arguments>
int collective(Arguments... arguments) {
  using Call = CallArguments<kind, form, Arguments...>;
  const Call given{{arguments...}};
  if (!is_active) return (real.*function)(arguments...);
  if constexpr (form != Form::kPersistent && Call::kIsRegular) {
    const MPI_Count bytes = given.template most_bytes<size_if_known>();
    if (bytes > 0 && bytes < settings.min_bytes && !records_reasons) {
      const int code = (real.*function)(arguments...);
      return form == Form::kBlocking && synchronises(kind) ? count_synchronising_call(code, given.comm()) : code;
    }
  } else if constexpr (form != Form::kPersistent && is_uneven(kind)) {
    if (const Communicator* const communicator = find_cached_communicator(given.comm())) {
      Choice* const choice = communicator->choices.of_uneven(kind, form);
      if (choice && choice->is_next_untimed()) {
        // Counting first allows a tail call. If MPI rejects the call on some ranks, the next blocking vote notices that
        // the counts differ.
        if (form == Form::kBlocking) return choice->count_untimed(MPI_SUCCESS), (real.*function)(arguments...);
        return choice->count_untimed((real.*function)(arguments...));
      }
      if (communicator->bypass_reason && !records_reasons) return (real.*function)(arguments...);
    }
  }
  return route_or_call_mpi<function, kind, form, handler>(arguments...);
}

// A barrier has no bytes to move or to hide, and the DPUs would only add their latency.
int barrier(MPI_Comm comm) {
  return is_active ? count_synchronising_call(real.Barrier(comm), comm) : real.Barrier(comm);
}

}  // namespace

#define HOOK_FORM(name, form, iname, kind, handler, ...) \
  hooks.name = collective<&Mpi::name, Kind::kind, Form::form, handler<&Mpi::iname, ##__VA_ARGS__>>;

#if HAS_PERSISTENT_COLLECTIVES
#define HOOK_PERSISTENT(name, ...) HOOK_FORM(name, kPersistent, __VA_ARGS__)
#else
#define HOOK_PERSISTENT(...)
#endif

// clang-format off
#define HOOK(c, name, iname, ...)                         \
  HOOK_FORM(name##c, kBlocking, iname##c, __VA_ARGS__)    \
  HOOK_FORM(iname##c, kNonblocking, iname##c, __VA_ARGS__) \
  HOOK_PERSISTENT(name##_init##c, iname##c, __VA_ARGS__)

#define HOOK_ALL(c, Count, Displacement) \
  HOOK(c, Allreduce, Iallreduce, kAllreduce, allreduce) \
  HOOK(c, Scan, Iscan, kScan, allreduce) \
  HOOK(c, Exscan, Iexscan, kExscan, allreduce) \
  HOOK(c, Reduce, Ireduce, kReduce, reduce) \
  HOOK(c, Reduce_scatter, Ireduce_scatter, kReduceScatter, reduce_scatter, Count) \
  HOOK(c, Reduce_scatter_block, Ireduce_scatter_block, kReduceScatter, reduce_scatter_block) \
  HOOK(c, Bcast, Ibcast, kBcast, bcast) \
  HOOK(c, Gather, Igather, kGather, gather, int) \
  HOOK(c, Gatherv, Igatherv, kGatherv, gatherv, Count, Displacement, int) \
  HOOK(c, Scatter, Iscatter, kScatter, scatter) \
  HOOK(c, Scatterv, Iscatterv, kScatterv, scatterv, Count, Displacement) \
  HOOK(c, Allgather, Iallgather, kAllgather, gather) \
  HOOK(c, Allgatherv, Iallgatherv, kAllgatherv, gatherv, Count, Displacement) \
  HOOK(c, Alltoall, Ialltoall, kAlltoall, alltoall) \
  HOOK(c, Alltoallv, Ialltoallv, kAlltoallv, alltoallv, Count, Displacement, MPI_Datatype) \
  HOOK(c, Alltoallw, Ialltoallw, kAlltoallw, alltoallv, Count, Displacement, const MPI_Datatype*) \
  HOOK(c, Neighbor_allgather, Ineighbor_allgather, kNeighborAllgather, neighbor_blocks, Repeated) \
  HOOK(c, Neighbor_allgatherv, Ineighbor_allgatherv, kNeighborAllgatherv, neighbor_allgatherv, Count, Displacement) \
  HOOK(c, Neighbor_alltoall, Ineighbor_alltoall, kNeighborAlltoall, neighbor_blocks, Adjacent) \
  HOOK(c, Neighbor_alltoallv, Ineighbor_alltoallv, kNeighborAlltoallv, neighbor_alltoallv, Count, Displacement, MPI_Datatype) \
  HOOK(c, Neighbor_alltoallw, Ineighbor_alltoallw, kNeighborAlltoallw, neighbor_alltoallv, Count, MPI_Aint, const MPI_Datatype*)
// clang-format on

void hook_collectives(Mpi& hooks) {
  HOOK_ALL(, int, int)
#if HAS_MPI(4, 0)
  HOOK_ALL(_c, MPI_Count, MPI_Aint)
#endif
  hooks.Barrier = barrier;
}

}  // namespace shim
