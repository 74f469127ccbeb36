// State that every part of the shim shares. Each part replaces some MPI functions, in its `hook_` function.
// docs/contributors/architecture.md follows one MPI_Iallreduce through them.
//
// All ranks must agree on whether to offer a call to the DPUs. So that depends only on votes (in MPI_Init and in
// choice/choice.h) and on values that MPI requires to be equal on all ranks. Any rank may still refuse an offered call,
// and then all ranks run it in MPI: see fallback/fallback.h.
//
// The shim holds no mutex while MPI may call it back.
#pragma once

#include <offramp.h>

#include <cstdint>
#include <cstdlib>
#include <string>

#include "functions.h"

namespace shim {

struct Mpi {
#define MEMBER(name, arity) decltype(&PMPI_##name) name;
#define EXTENSION(name, arity) decltype(&PMPIX_##name) name;
  FUNCTIONS(MEMBER, EXTENSION)
#undef MEMBER
#undef EXTENSION
};

// MPI's own versions of the hooked functions. Calling their PMPI_ names would lead back into the shim.
inline Mpi real;

// Where large calls go, if the DPUs can run them.
enum class Mode { kMpi, kMeasured, kDpu };

// Set by `offramp profile`. Open MPI passes variables with this prefix to other nodes unasked.
constexpr char kProfileVariable[] = "OMPI_OFFRAMP_PROFILE";

// Rank 0 reads the settings and broadcasts them.
struct Settings {
  // If set, no rank connects to its agent.
  bool never = false;
  int64_t min_bytes = 256 * 1024;
  // Persistent calls count as non-blocking.
  Mode blocking = Mode::kMeasured, nonblocking = Mode::kMeasured;
  // Whether to offload reductions that are not exact. Timing must not decide that, or results would vary between runs.
  bool blocking_floats = false, nonblocking_floats = false;
  // Whether to offload uneven calls. Small ones get refused, which is safe in every program only if MPI has a progress
  // callback: see fallback/progress.h.
  bool alltoallv = HAS_PROGRESS_CALLBACK;
  // Offload from ranks that are not direct: those on a tcp link, or any.
  bool tcp = false, indirect = false;
  // Whether refused calls run on placeholders. MPI_Init clears this if some rank's MPI cannot provide them.
  bool persistent = true;
  bool report = false;
  bool profile = getenv(kProfileVariable);
  // Suppresses warnings about falling back to MPI, for a user who did not ask for the shim.
  bool quiet = false;
  // The job's name, which keeps this run's groups apart from those of other runs.
  char job[32] = "";
};
inline Settings settings;
// Whether `offramp mpi-shim --install` put this shim here.
inline bool is_site_wide;

// True unless a setting forces offloading. If true, a call that the DPUs cannot take must behave as on plain MPI.
inline bool is_offload_optional() { return settings.blocking != Mode::kDpu && settings.nonblocking != Mode::kDpu; }

inline bool is_small(int64_t bytes) { return bytes < settings.min_bytes || bytes <= 0; }

inline int world_size;

// Null unless every rank has an agent.
inline offramp_client* client;
// Whether the report or the profiler wants the reason for each call that stays with MPI.
inline bool records_reasons;
// If false, every call goes straight to MPI.
inline bool is_active;

// Memory whose lifetime the shim knows is registered if it has at least this size. Smaller blocks are cheap to pin.
constexpr size_t kRegisteredBytes = 256 * 1024;

struct Outcome {
  offramp_code code = OFFRAMP_OK;
  std::string message;
  bool refused = false;
  // The first rank that the error names, or -1.
  int failed_rank = -1;

  // Whether all ranks will run the call in MPI. No buffer has changed in that case. MPI also gets a call whose buffer
  // the library rejects, because MPIs accept much that the standard forbids.
  bool is_for_mpi() const {
    if (code == OFFRAMP_MISMATCH) return is_offload_optional();
    return refused && (code == OFFRAMP_RESOURCE_EXHAUSTED || code == OFFRAMP_INVALID_ARGUMENT);
  }
};

// Builds the outcome of this thread's last library call.
inline Outcome outcome_of(offramp_code code) {
  if (code <= OFFRAMP_OK) return {code, ""};
  size_t count;
  const uint32_t* ranks = offramp_error_ranks(&count);
  return {code, offramp_error_message(), offramp_error_is_refusal(), count > 0 ? static_cast<int>(ranks[0]) : -1};
}

// Never destroyed, as a program may call MPI from an exit handler.
template <class State>
State& singleton() {
  static State& state = *new State;
  return state;
}

Settings read_settings();
// In seconds. Each rank reads its own value.
int64_t read_init_timeout();
// Returns once every rank is known to have the shim. On a timeout it ends the job.
void check_all_ranks_have_shim(int rank, int size);
// Passes `failure` to the error handler of `comm`, and returns its MPI error code.
int raise_error(MPI_Comm comm, const Outcome& failure);

void hook_collectives(Mpi& hooks);
void hook_communicators(Mpi& hooks);
void hook_memory(Mpi& hooks);
void hook_metered_waits(Mpi& hooks);
void hook_persistent_requests(Mpi& hooks);
void hook_point_to_point(Mpi& hooks);
void hook_profile(Mpi& hooks);
void hook_requests(Mpi& hooks);

}  // namespace shim
