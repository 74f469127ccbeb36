// What the shim keeps with an intracommunicator. Either all its ranks have that, or none has.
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

  // Why it stays with MPI, if it does. If not it has a group, which forms when a call is first offered.
  std::optional<Reason> find_bypass_reason(MPI_Comm comm);
  // Collective in name only. A persistent request has a group of its own, as ranks may start them in any order.
  std::shared_ptr<Communicator> make_child(MPI_Comm comm);
  // Null unless its neighbourhood collectives may be offloaded.
  const Neighbors* find_neighbors(MPI_Comm comm);
  // A call keeps `comm` alive, as MPI may yet have to run it or to report its failure.
  void hold() { holds++; }
  int release(MPI_Comm comm);

  // Its ranks work this out alike, and no other communicator of those ranks has the same.
  const uint64_t identity;
  const int rank, size;
  // How many constructors it has been the parent in. Those of only some ranks are counted by their tag and members.
  std::atomic<uint64_t> children = 0;
  std::mutex mutex;
  std::unordered_map<uint64_t, uint64_t> partial_children;
  // One for the program until it frees the communicator, and one for each pending call.
  std::atomic<int> holds = 1;
  // If there is none, refused calls run as persistent collectives.
  std::unique_ptr<Duplicate> duplicate;

  // Whether it has a topology that suits the DPUs.
  bool has_supported_topology = false;

  // Only collectives touch the rest, and MPI has them take turns.
  int early_uneven_calls = kEarlyUnevenCalls;
  bool is_examined = false;
  std::optional<Reason> bypass_reason;
  std::optional<Neighbors> neighbors;
  Choices choices;
  std::shared_ptr<Group> group;
  std::shared_ptr<Fallback> fallback;
};

// Collective, once the world's group is joined or cannot be.
void adopt_world();

// Asking MPI for an attribute takes a tenth of the time of a small call. A slot is its communicator's until that is
// freed.
inline struct CachedCommunicator {
  std::atomic<MPI_Comm> comm;
  std::atomic<Communicator*> communicator;
} cached_communicators[256];

Communicator* look_up_communicator(MPI_Comm comm);

inline Communicator* find_cached_communicator(MPI_Comm comm) {
  const CachedCommunicator& cached = cached_communicators[slot_of(comm)];
  return cached.comm == comm ? cached.communicator.load() : nullptr;
}

// Null if the shim has not adopted it.
inline Communicator* find_communicator(MPI_Comm comm) {
  Communicator* const cached = find_cached_communicator(comm);
  return cached ? cached : look_up_communicator(comm);
}

}  // namespace shim
