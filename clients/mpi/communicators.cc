#include "communicators.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <numeric>
#include <tuple>
#include <utility>

#include "report.h"

namespace shim {
namespace {

constexpr int64_t kJoinTimeoutMs = 60'000;
// Ranks compare notes this often while they join, so that one's failure does not leave the others waiting.
constexpr auto kVoteInterval = 100ms;
constexpr size_t kMaxSpares = 8;
constexpr char kNoRoom[] = "a rank offloads on 256 communicators at most; free some";

using Attribute = std::shared_ptr<Communicator>;

int keyval = MPI_KEYVAL_INVALID;
char own_address[256];
std::atomic<int64_t> groups_led;

// What this rank learned in MPI_Init, from a group of its own.
struct Probe {
  std::string obstacle;
};

// Why this rank should not offload in `group`, or else empty. A rank that is not direct copies every byte on the host,
// which costs more than MPI would.
std::string obstacle_in(const Group& group) {
  const char* const why = offramp_why_not_direct(group.handle);
  const bool on_tcp = strcmp(offramp_group_link(group.handle), "tcp") == 0;
  return !why || settings.indirect || (settings.tcp && on_tcp) ? "" : why;
}

// The groups of freed communicators. Libraries duplicate and free in loops, and a join takes milliseconds.
struct Spares {
  std::mutex mutex;
  std::deque<Attribute> all;

  void keep(Attribute spare) {
    std::lock_guard lock(mutex);
    all.push_back(std::move(spare));
    if (all.size() > kMaxSpares) all.pop_front();
  }

  Attribute take(const std::vector<int>& world_ranks) {
    std::lock_guard lock(mutex);
    const auto fits = [&](const Attribute& spare) { return spare->world_ranks == world_ranks; };
    const auto found = std::find_if(all.begin(), all.end(), fits);
    if (found == all.end()) return nullptr;
    Attribute spare = *found;
    all.erase(found);
    return spare->group->failed ? nullptr : spare;
  }
};

int on_free(MPI_Comm, int, void* value, void*) {
  const std::unique_ptr<Attribute> attribute(static_cast<Attribute*>(value));
  (*attribute)->freed = true;
  if (!(*attribute)->group) return MPI_SUCCESS;
  // Only the group is kept.
  const auto spare = std::make_shared<Communicator>();
  spare->id = (*attribute)->id;
  spare->world_ranks = (*attribute)->world_ranks;
  spare->group = (*attribute)->group;
  lasting<Spares>().keep(spare);
  return MPI_SUCCESS;
}

std::shared_ptr<Call> join(const std::string& name, int rank, int size, const char* rendezvous) {
  offramp_join_options options{};
  options.name = name.c_str();
  options.rank = rank;
  options.size = size;
  options.job = settings.job;
  options.rendezvous = rendezvous;
  options.timeout_ms = kJoinTimeoutMs;
  options.call_timeout_ms = OFFRAMP_FOREVER;
  return submit_join([&](auto request) { return outcome_of(offramp_join(client, &options, request)); });
}

// Empty if some belong to another job, which may have no shim. Every member then sees such a stranger.
std::vector<int> world_ranks_of(MPI_Comm comm, int size) {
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

// Gives `made` a spare group if all ranks have the same one, and finds its first rank that is known not to be direct.
// False if some rank has no room for the communicator.
bool vote_on_group(MPI_Comm comm, Communicator& made, int& indirect, std::string& complaint) {
  const Attribute spare = lasting<Spares>().take(made.world_ranks);
  const int64_t id = spare ? spare->id : 0;
  int64_t most[] = {id, -id, Fallback::has_room() ? -1 : made.rank,
                    lasting<Probe>().obstacle.empty() ? -made.size : -made.rank};
  if (real.Allreduce(MPI_IN_PLACE, most, 4, MPI_INT64_T, MPI_MAX, comm) != MPI_SUCCESS) return false;
  indirect = -most[3];
  if (most[2] == made.rank) complaint = kNoRoom;
  if (id != 0 && most[0] == -most[1]) {
    made.id = id;
    made.group = spare->group;
  }
  return most[2] < 0;
}

bool join_group(MPI_Comm comm, Communicator& made, std::string& complaint) {
  struct {
    int64_t number;
    char rendezvous[sizeof own_address];
  } meeting{made.rank == 0 ? ++groups_led : 0, ""};
  std::copy_n(own_address, sizeof own_address, meeting.rendezvous);
  if (real.Bcast(&meeting, sizeof meeting, MPI_BYTE, 0, comm) != MPI_SUCCESS) return false;
  const int leader = made.world_ranks[0];
  const std::string name =
      comm == MPI_COMM_WORLD ? "world" : "comm " + std::to_string(leader) + "." + std::to_string(meeting.number);
  made.id = meeting.number * (int64_t{1} << 24) + leader;
  const std::shared_ptr<Call> formation = join(name, made.rank, made.size, meeting.rendezvous);

  // The least vote wins: a rank that has failed, else one that is still joining.
  const int joining = made.size, joined = made.size + 1;
  int vote = joining;
  while (vote == joining) {
    vote = !await(*formation, kVoteInterval) ? joining : formation->made ? joined : made.rank;
    if (real.Allreduce(MPI_IN_PLACE, &vote, 1, MPI_INT, MPI_MIN, comm) != MPI_SUCCESS) vote = -1;
  }
  if (vote == made.rank) complaint = formation->outcome.message;
  if (vote != joined) cancel(*formation);
  made.group = formation->made;
  return vote == joined;
}

// Collective. Rank `indirect` tells the others of its `obstacle`, for their reports.
void leave_to_mpi(MPI_Comm comm, Communicator& made, int indirect, const std::string& obstacle, bool warn) {
  char text[512] = "";
  snprintf(text, sizeof text, "rank %d is not direct: %s", made.world_ranks[indirect], obstacle.c_str());
  if (warn && made.rank == indirect) {
    const char* const name = comm == MPI_COMM_WORLD ? "MPI_COMM_WORLD" : "a new communicator";
    static std::atomic<bool> warned;
    if (!warned.exchange(true)) fprintf(stderr, "offramp: %s runs on plain MPI, as %s\n", name, text);
  }
  real.Bcast(text, sizeof text, MPI_CHAR, indirect, comm);
  auto& first = lasting<FirstIndirect>();
  std::call_once(first.once, [&] { first.text = text; });
  made.group = nullptr;
}

// Collective, as is the constructor that has just made `comm`.
bool adopt(MPI_Comm comm, std::string& complaint) {
  const auto made = std::make_shared<Communicator>();
  int inter;
  PMPI_Comm_test_inter(comm, &inter);
  PMPI_Comm_rank(comm, &made->rank);
  PMPI_Comm_size(comm, &made->size);
  if (inter || made->size == 1) return true;
  made->world_ranks = world_ranks_of(comm, made->size);
  if (made->world_ranks.empty()) return true;
  int indirect;
  if (!vote_on_group(comm, *made, indirect, complaint)) return false;
  if (indirect < made->size) {
    // The warning for MPI_COMM_WORLD covers the rest.
    leave_to_mpi(comm, *made, indirect, lasting<Probe>().obstacle, comm == MPI_COMM_WORLD);
  } else if (!made->group) {
    if (!join_group(comm, *made, complaint)) return false;
    // This group may have another DPU or link than the probe had.
    const std::string obstacle = obstacle_in(*made->group);
    if (!obstacle.empty()) indirect = made->rank;
    if (real.Allreduce(MPI_IN_PLACE, &indirect, 1, MPI_INT, MPI_MIN, comm) != MPI_SUCCESS) return false;
    if (indirect < made->size) leave_to_mpi(comm, *made, indirect, obstacle, true);
  }
  if (made->group && !(made->fallback = Fallback::create(comm))) return false;
  PMPI_Comm_set_attr(comm, keyval, new Attribute(made));
  return true;
}

// Every blocking constructor returns its communicator in its last argument. MPI_Comm_idup is not among them: ranks
// could not vote there, and a second one for the fallback could deadlock with the program's next constructor.
template <auto function, class... Arguments>
int construct(Arguments... arguments) {
  if (client) Fallback::free_unused();
  const int code = (real.*function)(arguments...);
  const MPI_Comm* comm = std::get<sizeof...(Arguments) - 1>(std::tuple(arguments...));
  std::string complaint;
  if (code != MPI_SUCCESS || !client || *comm == MPI_COMM_NULL || adopt(*comm, complaint)) return code;
  static std::atomic<bool> warned;
  if (!complaint.empty() && !warned.exchange(true)) {
    fprintf(stderr, "offramp: a new communicator runs on plain MPI: %s\n", complaint.c_str());
  }
  return code;
}

}  // namespace

Outcome find_own_agent(int rank) {
  const auto alone = join("probe " + std::to_string(rank), 0, 1, "");
  await(*alone);
  if (!alone->made) return alone->outcome;
  snprintf(own_address, sizeof own_address, "%s", offramp_group_address(alone->made->handle));
  lasting<Probe>().obstacle = obstacle_in(*alone->made);
  return {};
}

bool adopt_world(std::string& complaint) {
  PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_free, &keyval, nullptr);
  return adopt(MPI_COMM_WORLD, complaint);
}

std::shared_ptr<Communicator> find_communicator(MPI_Comm comm) {
  Attribute* attribute;
  int found = 0;
  if (PMPI_Comm_get_attr(comm, keyval, &attribute, &found) != MPI_SUCCESS || !found) return nullptr;
  return *attribute;
}

void hook_communicators(Mpi& hooks) {
  hooks.Comm_dup = construct<&Mpi::Comm_dup>;
  hooks.Comm_dup_with_info = construct<&Mpi::Comm_dup_with_info>;
  hooks.Comm_split = construct<&Mpi::Comm_split>;
  hooks.Comm_split_type = construct<&Mpi::Comm_split_type>;
  hooks.Comm_create = construct<&Mpi::Comm_create>;
  hooks.Comm_create_group = construct<&Mpi::Comm_create_group>;
  hooks.Intercomm_merge = construct<&Mpi::Intercomm_merge>;
  hooks.Cart_create = construct<&Mpi::Cart_create>;
  hooks.Cart_sub = construct<&Mpi::Cart_sub>;
  hooks.Graph_create = construct<&Mpi::Graph_create>;
  hooks.Dist_graph_create = construct<&Mpi::Dist_graph_create>;
  hooks.Dist_graph_create_adjacent = construct<&Mpi::Dist_graph_create_adjacent>;
}

}  // namespace shim
