// The shim's state for an intracommunicator. Either all ranks of the communicator have this state, or none has.
#pragma once

#include <mutex>
#include <unordered_map>

#include "../choice/choices.h"
#include "../datatypes/datatypes.h"
#include "../fallback/duplicate.h"
#include "../fallback/fallback.h"
#include "../report.h"
#include "topology.h"

namespace shim {

struct Communicator : std::enable_shared_from_this<Communicator> {
  Communicator(uint64_t identity, int rank, int size) : identity(identity), rank(rank), size(size) {}

  // Why all its calls go to MPI, if they do. Otherwise this sets `group`, which forms at the first offloaded call.
  std::optional<Reason> find_bypass_reason(MPI_Comm comm);
  // Makes the state of a persistent request, which needs its own group because ranks may start requests in any order.
  // All ranks must call this in the same order, but it does not communicate.
  std::shared_ptr<Communicator> make_child(MPI_Comm comm);
  // Null unless its neighbourhood collectives may be offloaded.
  const Neighbors* find_neighbors(MPI_Comm comm);
  // A pending call keeps `comm` alive, as MPI may still have to run the call or report its failure.
  void hold() { holds++; }
  int release(MPI_Comm comm);

  // Every rank computes the same value, and no other communicator of the same ranks has it.
  const uint64_t identity;
  const int rank, size;
  // How many constructors have used this as their parent. MPI_Comm_create_group is counted by its tag and members.
  std::atomic<uint64_t> children = 0;
  std::mutex mutex;
  std::unordered_map<uint64_t, uint64_t> partial_children;
  // The reference count: one for the program until it frees the communicator, and one for each pending call.
  std::atomic<int> holds = 1;
  // If this is null, refused calls run on placeholders: see fallback/placeholder.h.
  std::unique_ptr<Duplicate> duplicate;

  bool has_supported_topology = false;

  // Only collectives use the members below, and MPI forbids concurrent collectives on one communicator.
  int early_uneven_calls = kEarlyUnevenCalls;
  bool is_examined = false;
  std::optional<Reason> bypass_reason;
  std::optional<Neighbors> neighbors;
  Choices choices;
  std::shared_ptr<Group> group;
  std::shared_ptr<Fallback> fallback;
};

// Collective. Call this after the attempt to join the world's group.
void adopt_world();

// A cache, because asking MPI for an attribute takes a tenth of the time of a small call. A communicator keeps its
// entry until it is freed.
inline struct CachedCommunicator {
  std::atomic<MPI_Comm> comm;
  std::atomic<Communicator*> communicator;
} cached_communicators[256];

Communicator* look_up_communicator(MPI_Comm comm);

inline Communicator* find_cached_communicator(MPI_Comm comm) {
  const CachedCommunicator& cached = cached_communicators[slot_of(comm)];
  return cached.comm == comm ? cached.communicator.load() : nullptr;
}

// Null if the shim has no state for `comm`.
inline Communicator* find_communicator(MPI_Comm comm) {
  Communicator* const cached = find_cached_communicator(comm);
  return cached ? cached : look_up_communicator(comm);
}

}  // namespace shim
