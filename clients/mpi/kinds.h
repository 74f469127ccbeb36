// The collectives that are offloaded.
#pragma once

#include <offramp.h>

namespace shim {

enum class Kind {
  kAllreduce,
  kReduce,
  kScan,
  kExscan,
  kReduceScatter,
  kBcast,
  kGather,
  kScatter,
  kAllgather,
  kAllgatherv,
  kAlltoall,
  // The rest are uneven.
  kGatherv,
  kScatterv,
  kAlltoallv,
  kAlltoallw,
  kNeighborAllgather,
  kNeighborAllgatherv,
  kNeighborAlltoall,
  kNeighborAlltoallv,
  kNeighborAlltoallw,
};
constexpr int kKinds = static_cast<int>(Kind::kNeighborAlltoallw) + 1;

// Each form has one more argument than the form before it.
enum class Form { kBlocking, kNonblocking, kPersistent };

// Whether a rank cannot tell how much the others move.
constexpr bool is_uneven(Kind kind) { return kind >= Kind::kGatherv; }

// Whether a rank can finish the call only after all ranks have started it, provided that the call moves data.
constexpr bool synchronises(Kind kind) {
  return kind == Kind::kAllreduce || kind == Kind::kAllgather || kind == Kind::kAlltoall;
}

constexpr offramp_collective collective_of(Kind kind) {
  switch (kind) {
    case Kind::kAllreduce:
      return OFFRAMP_ALLREDUCE;
    case Kind::kReduce:
      return OFFRAMP_REDUCE;
    case Kind::kScan:
      return OFFRAMP_SCAN;
    case Kind::kExscan:
      return OFFRAMP_EXSCAN;
    case Kind::kReduceScatter:
      return OFFRAMP_REDUCE_SCATTER;
    case Kind::kBcast:
      return OFFRAMP_BROADCAST;
    case Kind::kGather:
    case Kind::kGatherv:
      return OFFRAMP_GATHER;
    case Kind::kScatter:
    case Kind::kScatterv:
      return OFFRAMP_SCATTER;
    case Kind::kAllgather:
    case Kind::kAllgatherv:
      return OFFRAMP_ALLGATHER;
    default:
      return OFFRAMP_ALLTOALL;
  }
}

}  // namespace shim
