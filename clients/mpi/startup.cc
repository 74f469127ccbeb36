// MPI_Init, where ranks agree whether to offload at all, and MPI_Finalize.
#include <unistd.h>

#include <cstring>

#include "communicators.h"
#include "report.h"

namespace shim {
namespace {

constexpr auto kPatience = 15s;

int world_rank;

// The job's first collective. A rank with no shim never takes part, and nothing in MPI can tell that it will not.
void share_settings() {
  if (world_rank == 0) settings = read_settings();
  MPI_Request request;
  real.Iallreduce(MPI_IN_PLACE, &settings, sizeof settings, MPI_BYTE, MPI_BOR, MPI_COMM_WORLD, &request);
  const auto began = std::chrono::steady_clock::now();
  bool warned = false;
  for (int done = 0; real.Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done; usleep(100)) {
    if (warned || std::chrono::steady_clock::now() - began < kPatience) continue;
    fprintf(
        stderr,
        "offramp: rank %d is still waiting in MPI_Init. Every rank must preload the shim: check that its path exists "
        "on every node, and that the launcher passes LD_PRELOAD on (Open MPI: mpirun -x LD_PRELOAD)\n",
        world_rank);
    warned = true;
  }
}

void start_offloading() {
  int size;
  PMPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
  PMPI_Comm_size(MPI_COMM_WORLD, &size);
  memset(static_cast<void*>(&settings), 0, sizeof settings);
  share_settings();

  Outcome own = outcome_of(offramp_connect(nullptr, &client));
  if (own.code == OFFRAMP_OK) {
    own = find_own_agent(world_rank);
  } else {
    client = nullptr;
  }
  int first_without = own.code == OFFRAMP_OK ? size : world_rank;
  real.Allreduce(MPI_IN_PLACE, &first_without, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  std::string complaint = first_without == world_rank ? own.message : "";
  if (first_without == size && adopt_world(complaint)) return;

  if (!complaint.empty()) {
    fprintf(stderr, "offramp: running on plain MPI, because of rank %d: %s\n", world_rank, complaint.c_str());
  }
  if (client) offramp_disconnect(client);
  client = nullptr;
}

template <auto function, class... Arguments>
int initialize(Arguments... arguments) {
  const int code = (real.*function)(arguments...);
  if (code == MPI_SUCCESS) start_offloading();
  return code;
}

int finalize() {
  // First, as it runs the program's callbacks, which may still call collectives.
  const int code = real.Finalize();
  if (settings.report && world_rank == 0) print_report();
  if (client) offramp_disconnect(client);
  return code;
}

}  // namespace

// `functions` holds MPI's own, in the order of functions.h, and gets ours in their place.
extern "C" __attribute__((visibility("default"))) void offramp_mpi_attach(void** functions) {
  memcpy(&real, functions, sizeof real);
  Mpi hooks = real;
  hooks.Init = initialize<&Mpi::Init>;
  hooks.Init_thread = initialize<&Mpi::Init_thread>;
  hooks.Finalize = finalize;
  hook_collectives(hooks);
  hook_communicators(hooks);
  hook_memory(hooks);
  hook_requests(hooks);
  memcpy(functions, &hooks, sizeof hooks);
}

}  // namespace shim
