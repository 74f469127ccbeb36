// MPI_Init, where ranks agree whether to offload at all, and MPI_Finalize.
#include <cstdio>
#include <cstring>

#include "choice/deferred_free.h"
#include "communicators/communicators.h"
#include "datatypes/buffer.h"
#include "datatypes/datatypes.h"
#include "fallback/duplicate.h"
#include "fallback/fallback.h"
#include "groups/calls.h"
#include "groups/world.h"
#include "report.h"

namespace shim {
namespace {

int world_rank;

// Collective. Sets `client` on all ranks, or on none.
void connect(int size) {
  Outcome own = outcome_of(offramp_connect(nullptr, &client));
  if (own.code != OFFRAMP_OK) client = nullptr;
  if (own.code == OFFRAMP_OK && !Buffer(&size, MPI_INT, 1).is_host_memory()) {
    own = {OFFRAMP_PERMISSION_DENIED, "it may not call process_vm_readv, which the shim needs to detect GPU memory"};
  }
  // The first rank with no agent.
  int first_failed = own.code == OFFRAMP_OK ? size : world_rank;
  real.Allreduce(MPI_IN_PLACE, &first_failed, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  std::string error = first_failed == world_rank ? own.message : "";
  if (first_failed == size && join_world(world_rank, size, error)) return;

  if (!error.empty() && !settings.quiet) {
    fprintf(stderr, "offramp: running on plain MPI, because of rank %d: %s\n", world_rank, error.c_str());
  }
  if (client) offramp_disconnect(client);
  client = nullptr;
}

void start_offloading() {
  PMPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
  PMPI_Comm_size(MPI_COMM_WORLD, &world_size);
  check_all_ranks_have_shim(world_rank, world_size);
  if (world_rank == 0) settings = read_settings();
  real.Bcast(&settings, sizeof settings, MPI_BYTE, 0, MPI_COMM_WORLD);
  if (!settings.never) connect(world_size);
  records_reasons = settings.report || settings.never;
  if (!client && !records_reasons) return;
  cache_type_sizes();
  adopt_world();
  is_active = true;
}

template <auto function, class... Arguments>
int initialize(Arguments... arguments) {
  const int code = (real.*function)(arguments...);
  if (code == MPI_SUCCESS) start_offloading();
  return code;
}

int finalize() {
  finish_votes();
  Fallback::run_all_steps();
  Fallback::abandon_all_steps();
  Duplicate::free_unused();
  // Finalize MPI first, as it runs the program's callbacks, which may still call collectives.
  const int code = real.Finalize();
  if (settings.report && world_rank == 0) print_report();
  if (!client) return code;
  // This rank's refusal may still be queued behind its group's formation, and the other ranks need that refusal.
  await_backlog(30s);
  offramp_disconnect(client);
  return code;
}

}  // namespace

// Replaces MPI's entries in `functions`, which is in the order of functions.h, with the shim's hooks.
extern "C" __attribute__((visibility("default"))) void offramp_mpi_attach(void** functions) {
  memcpy(&real, functions, sizeof real);
  Mpi hooks = real;
  hooks.Init = initialize<&Mpi::Init>;
  hooks.Init_thread = initialize<&Mpi::Init_thread>;
  hooks.Finalize = finalize;
  hook_collectives(hooks);
  hook_communicators(hooks);
  hook_memory(hooks);
  hook_point_to_point(hooks);
  hook_persistent_requests(hooks);
  hook_requests(hooks);
  hook_metered_waits(hooks);
  hook_profile(hooks);
  memcpy(functions, &hooks, sizeof hooks);
}

}  // namespace shim
