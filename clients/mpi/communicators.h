// What the shim keeps with an intracommunicator. Either all its ranks have that, or none has.
#pragma once

#include <mutex>
#include <unordered_map>

#include "duplicate.h"
#include "fallback.h"
#include "report.h"

namespace shim {

struct Communicator {
  Communicator(uint64_t identity, int rank, int size) : identity(identity), rank(rank), size(size) {}

  // Asks for its group, at the first call to be offered. If it stays with MPI instead, this says why.
  std::optional<Reason> open(MPI_Comm comm);
  // A call keeps `comm` alive, as MPI may yet have to run it or to report its failure.
  void hold() { holds++; }
  void release(MPI_Comm comm);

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

  // Only collectives touch the rest, and MPI has them take turns.
  int early_alltoallvs = 0;
  std::optional<Reason> obstacle;
  std::shared_ptr<Group> group;
  std::shared_ptr<Fallback> fallback;
};

// Collective, once the world's group is joined.
void adopt_world();
// Null if the shim has not adopted it.
std::shared_ptr<Communicator> find_communicator(MPI_Comm comm);

}  // namespace shim
