#include "world.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <numeric>

#include "../report.h"

namespace shim {
namespace {

constexpr int64_t kJoinTimeoutMs = 60'000;
// Ranks compare their status this often while they join, so that one rank's failure does not leave the others waiting.
constexpr auto kVoteInterval = 100ms;
constexpr uint64_t kTags = uint64_t{1} << 53;

struct World {
  std::shared_ptr<Group> group;
  // Indexed by rank.
  std::vector<char> is_indirect;
};

std::shared_ptr<Call> join(const std::shared_ptr<Group>& group, const char* name, int rank, int size,
                           const char* rendezvous) {
  offramp_join_options options{};
  options.name = name;
  options.rank = rank;
  options.size = size;
  options.job = settings.job;
  options.rendezvous = rendezvous;
  options.timeout_ms = kJoinTimeoutMs;
  options.call_timeout_ms = OFFRAMP_FOREVER;
  return start_formation(group,
                         [&](auto, auto request) { return outcome_of(offramp_join(client, &options, request)); });
}

// Returns the address of this rank's agent, or "". The library reports it only for a group, so this joins a group of
// one.
std::string find_own_address(std::string& error) {
  const auto alone = std::make_shared<Group>();
  const auto formation = join(alone, "probe", 0, 1, "");
  await(*formation);
  error = formation->outcome.message;
  return alone->handle ? offramp_group_address(alone->handle) : "";
}

// Returns null if this rank may offload. A rank that is not direct copies every byte on the host, which is slower than
// MPI.
const char* why_not_direct(const Group& group) {
  const bool on_tcp = strcmp(offramp_group_link(group.handle), "tcp") == 0;
  return settings.indirect || (settings.tcp && on_tcp) ? nullptr : offramp_why_not_direct(group.handle);
}

// Collective. A subgroup inherits each rank's link to its DPU, so the result is valid for every communicator.
void find_indirect_ranks(World& world, int rank, int size) {
  const char* const reason = why_not_direct(*world.group);
  std::vector<char>& all = world.is_indirect;
  all.assign(size, reason != nullptr);
  real.Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all.data(), 1, MPI_CHAR, MPI_COMM_WORLD);
  const int first = std::find(all.begin(), all.end(), true) - all.begin();
  if (first == size) return;
  char text[512] = "";
  if (rank == first) {
    snprintf(text, sizeof text, "rank %d is not direct: %s", rank, reason);
    if (!settings.quiet) fprintf(stderr, "offramp: MPI_COMM_WORLD runs on plain MPI, as %s\n", text);
  }
  real.Bcast(text, sizeof text, MPI_CHAR, first, MPI_COMM_WORLD);
  singleton<FirstIndirect>().text = text;
}

}  // namespace

bool join_world(int rank, int size, std::string& error) {
  char rendezvous[256] = "";
  if (rank == 0) snprintf(rendezvous, sizeof rendezvous, "%s", find_own_address(error).c_str());
  real.Bcast(rendezvous, sizeof rendezvous, MPI_CHAR, 0, MPI_COMM_WORLD);
  if (!rendezvous[0]) return false;
  const auto group = std::make_shared<Group>();
  const auto formation = join(group, "world", rank, size, rendezvous);

  // The minimum wins, so a failed rank takes priority over one that is still joining.
  const int joining = size, joined = size + 1;
  int vote = joining;
  while (vote == joining) {
    vote = !await(*formation, kVoteInterval) ? joining : group->handle ? joined : rank;
    real.Allreduce(MPI_IN_PLACE, &vote, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  }
  if (vote == rank) error = formation->outcome.message;
  if (vote != joined) return false;
  auto& world = singleton<World>();
  world.group = group;
  find_indirect_ranks(world, rank, size);
  return true;
}

std::shared_ptr<Group> world_group() { return singleton<World>().group; }

std::vector<int> world_ranks_of(MPI_Comm comm) {
  int size;
  PMPI_Comm_size(comm, &size);
  std::vector<int> ranks(size), world_ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  MPI_Group group, world;
  PMPI_Comm_group(comm, &group);
  PMPI_Comm_group(MPI_COMM_WORLD, &world);
  PMPI_Group_translate_ranks(group, size, ranks.data(), world, world_ranks.data());
  PMPI_Group_free(&group);
  PMPI_Group_free(&world);
  if (std::count(world_ranks.begin(), world_ranks.end(), MPI_UNDEFINED)) return {};
  return world_ranks;
}

bool are_direct(const std::vector<int>& world_ranks) {
  const auto is_indirect = [](int rank) { return singleton<World>().is_indirect[rank]; };
  return std::none_of(world_ranks.begin(), world_ranks.end(), is_indirect);
}

std::shared_ptr<Group> derive_group(const std::vector<int>& world_ranks, uint64_t identity) {
  const auto& world = singleton<World>();
  const bool is_all =
      world_ranks.size() == world.is_indirect.size() && std::is_sorted(world_ranks.begin(), world_ranks.end());
  const auto group = std::make_shared<Group>();
  group->formation = [=, parent = world.group](auto, auto request) {
    return outcome_of(offramp_create_group(parent->handle, is_all ? nullptr : world_ranks.data(), world_ranks.size(),
                                           identity % kTags, OFFRAMP_FOREVER, request));
  };
  return group;
}

}  // namespace shim
