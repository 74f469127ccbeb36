// The hooks of communicator constructors. A constructor only derives the new communicator's identity from its parent's.
// It contacts no agent, and contacts other ranks only for a graph, a private duplicate or a parent with no identity.
#include "communicators.h"

#include <atomic>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "../choice/deferred_free.h"
#include "../fallback/placeholder.h"
#include "../groups/world.h"
#include "../hash.h"

namespace shim {
namespace {

using Attribute = std::shared_ptr<Communicator>;

int keyval = MPI_KEYVAL_INVALID;
std::atomic<uint64_t> parentless_count;
thread_local bool is_in_idup;

// The seeds of identities. A count of children never reaches these values.
constexpr uint64_t kWorld = ~uint64_t{0}, kNoParent = kWorld - 1, kPartial = kWorld - 2;

uint64_t next_child_of(Communicator& parent) { return hash(parent.identity, parent.children++); }

Attribute* attribute_of(MPI_Comm comm) {
  Attribute* attribute;
  int found = 0;
  if (comm == MPI_COMM_NULL || PMPI_Comm_get_attr(comm, keyval, &attribute, &found) != MPI_SUCCESS) return nullptr;
  return found ? attribute : nullptr;
}

// The result of MPI_Comm_idup may not be touched until it is complete, so it gets its attribute in this callback. Other
// copies are ignored: Open MPI makes one in MPI_Comm_create_group, on the members only.
int on_copy(MPI_Comm, int, void*, void* value, void* copy, int* copied) {
  *copied = is_in_idup;
  if (!is_in_idup) return MPI_SUCCESS;
  Communicator& parent = **static_cast<Attribute*>(value);
  auto child = std::make_shared<Communicator>(next_child_of(parent), parent.rank, parent.size);
  child->has_supported_topology = parent.has_supported_topology;
  *static_cast<void**>(copy) = new Attribute(std::move(child));
  return MPI_SUCCESS;
}

int on_free(MPI_Comm comm, int, void* value, void*) {
  const std::unique_ptr<Attribute> attribute(static_cast<Attribute*>(value));
  CachedCommunicator& cached = cached_communicators[slot_of(comm)];
  if (cached.communicator == attribute->get()) cached.comm = MPI_Comm{}, cached.communicator = nullptr;
  return MPI_SUCCESS;
}

// Attaches the shim's state to `comm`. Returns null if `comm` has only one rank.
Communicator* adopt(MPI_Comm comm, uint64_t identity) {
  int rank, size;
  PMPI_Comm_rank(comm, &rank);
  PMPI_Comm_size(comm, &size);
  if (size == 1) return nullptr;
  auto* const attribute = new Attribute(std::make_shared<Communicator>(identity, rank, size));
  PMPI_Comm_set_attr(comm, keyval, attribute);
  return attribute->get();
}

// Collective. For a communicator whose parent has no identity, such as a merged intercommunicator. Rank 0 picks one.
Communicator* adopt_without_parent(MPI_Comm comm) {
  int inter;
  PMPI_Comm_test_inter(comm, &inter);
  const std::vector<int> world_ranks = inter ? std::vector<int>() : world_ranks_of(comm);
  if (world_ranks.size() < 2) return nullptr;
  uint64_t identity = hash(hash(kNoParent, world_ranks[0]), parentless_count++);
  // Non-blocking, because in Open MPI 5 a communicator's first blocking collective creates more communicators.
  MPI_Request request;
  if (real.Ibcast(&identity, 1, MPI_UINT64_T, 0, comm, &request) || real.Wait(&request, MPI_STATUS_IGNORE)) {
    return nullptr;
  }
  return adopt(comm, identity);
}

// Collective, like the blocking constructor that has just made `comm`.
void finish_setup(MPI_Comm comm, Communicator* made) {
  if (!made) return;
  made->has_supported_topology = has_supported_topology(comm);
  if (client && !settings.persistent && are_direct(world_ranks_of(comm))) made->duplicate = Duplicate::create(comm);
}

template <auto function, class... Arguments>
int idup(Arguments... arguments) {
  is_in_idup = true;
  const int code = (real.*function)(arguments...);
  is_in_idup = false;
  return code;
}

// Every blocking constructor takes the parent first and the new communicator last. All children of one call get the
// same identity, which is safe because they share no rank.
template <auto function, class... Arguments>
int construct(MPI_Comm parent, Arguments... arguments) {
  const int code = (real.*function)(parent, arguments...);
  if (code != MPI_SUCCESS || !is_active) return code;
  const MPI_Comm comm = *std::get<sizeof...(Arguments) - 1>(std::tuple(arguments...));
  const Attribute* const known = attribute_of(parent);
  // A rank that gets MPI_COMM_NULL must count the call too.
  const uint64_t identity = known ? next_child_of(**known) : 0;
  if (comm != MPI_COMM_NULL) finish_setup(comm, known ? adopt(comm, identity) : adopt_without_parent(comm));
  return code;
}

// Only the members call MPI_Comm_create_group, and threads may call it concurrently with different tags.
uint64_t next_partial_child_of(Communicator& parent, MPI_Comm comm, int tag) {
  uint64_t key = hash(hash(parent.identity, kPartial), tag);
  for (const int rank : world_ranks_of(comm)) key = hash(key, rank);
  std::lock_guard lock(parent.mutex);
  return hash(key, parent.partial_children[key]++);
}

int create_group(MPI_Comm parent, MPI_Group members, int tag, MPI_Comm* comm) {
  const int code = real.Comm_create_group(parent, members, tag, comm);
  if (code != MPI_SUCCESS || !is_active || *comm == MPI_COMM_NULL) return code;
  const Attribute* const known = attribute_of(parent);
  finish_setup(*comm, known ? adopt(*comm, next_partial_child_of(**known, *comm, tag)) : adopt_without_parent(*comm));
  return code;
}

int free_comm(MPI_Comm* comm) {
  const Attribute* const known = client && comm && *comm != MPI_COMM_WORLD ? attribute_of(*comm) : nullptr;
  if (!known) return real.Comm_free(comm);
  const int code = Attribute(*known)->release(*comm);
  if (code == MPI_SUCCESS) *comm = MPI_COMM_NULL;
  return code;
}

// MPI_Comm_disconnect waits for the other ranks anyway, so it may wait for the votes.
int disconnect(MPI_Comm* comm) {
  const Attribute* const known = client && comm ? attribute_of(*comm) : nullptr;
  while (known && !(*known)->choices.test_votes()) continue;
  return real.Comm_disconnect(comm);
}

}  // namespace

std::optional<Reason> Communicator::find_bypass_reason(MPI_Comm comm) {
  if (std::exchange(is_examined, true)) return bypass_reason;
  if (!client) return bypass_reason = settings.never ? kNever : kNoAgent;
  const std::vector<int> world_ranks = world_ranks_of(comm);
  if (!are_direct(world_ranks)) return bypass_reason = kIndirect;
  if (!duplicate && !settings.persistent) return bypass_reason = kCommunicator;
  group = comm == MPI_COMM_WORLD ? world_group() : derive_group(world_ranks, identity);
  fallback = std::make_shared<Fallback>();
  return std::nullopt;
}

std::shared_ptr<Communicator> Communicator::make_child(MPI_Comm comm) {
  auto child = std::make_shared<Communicator>(next_child_of(*this), rank, size);
  child->group = derive_group(world_ranks_of(comm), child->identity);
  child->fallback = std::make_shared<Fallback>();
  return child;
}

const Neighbors* Communicator::find_neighbors(MPI_Comm comm) {
  if (has_supported_topology && !neighbors) neighbors = neighbors_of(comm);
  return neighbors ? &*neighbors : nullptr;
}

int Communicator::release(MPI_Comm comm) {
  if (--holds > 0) return MPI_SUCCESS;
  const auto test_votes = [self = shared_from_this()] { return self->choices.test_votes(); };
  const int code = free_after_votes(test_votes, [comm]() mutable { return real.Comm_free(&comm); });
  // One of the program's attribute callbacks has failed, so MPI has not freed the communicator.
  if (code != MPI_SUCCESS) holds++;
  return code;
}

void adopt_world() {
  PMPI_Comm_create_keyval(on_copy, on_free, &keyval, nullptr);
  Communicator* const world = adopt(MPI_COMM_WORLD, kWorld);
  if (!world || !client) return;
  int usable = settings.persistent && has_usable_placeholders(MPI_COMM_WORLD);
  real.Allreduce(MPI_IN_PLACE, &usable, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  settings.persistent = usable;
  if (!usable || !kFormsMatch) world->duplicate = Duplicate::create(MPI_COMM_WORLD);
  world->early_uneven_calls = 0;
}

Communicator* look_up_communicator(MPI_Comm comm) {
  const Attribute* const attribute = attribute_of(comm);
  if (!attribute) return nullptr;
  CachedCommunicator& cached = cached_communicators[slot_of(comm)];
  Communicator* none = nullptr;
  if (cached.communicator.compare_exchange_strong(none, attribute->get())) cached.comm = comm;
  return attribute->get();
}

void hook_communicators(Mpi& hooks) {
  hooks.Comm_dup = construct<&Mpi::Comm_dup>;
  hooks.Comm_dup_with_info = construct<&Mpi::Comm_dup_with_info>;
  hooks.Comm_split = construct<&Mpi::Comm_split>;
  hooks.Comm_split_type = construct<&Mpi::Comm_split_type>;
  hooks.Comm_create = construct<&Mpi::Comm_create>;
  hooks.Comm_create_group = create_group;
  hooks.Intercomm_merge = construct<&Mpi::Intercomm_merge>;
  hooks.Cart_create = construct<&Mpi::Cart_create>;
  hooks.Cart_sub = construct<&Mpi::Cart_sub>;
  hooks.Graph_create = construct<&Mpi::Graph_create>;
  hooks.Dist_graph_create = construct<&Mpi::Dist_graph_create>;
  hooks.Dist_graph_create_adjacent = construct<&Mpi::Dist_graph_create_adjacent>;
  hooks.Comm_idup = idup<&Mpi::Comm_idup>;
#if HAS_IDUP_WITH_INFO
  hooks.Comm_idup_with_info = idup<&Mpi::Comm_idup_with_info>;
#endif
  hooks.Comm_free = free_comm;
  hooks.Comm_disconnect = disconnect;
}

}  // namespace shim
