// What every part of the shim uses. Each part replaces some of MPI's functions, in a `hook_` function.
//
// Whether a call is offered to the DPUs depends only on the ranks' votes, in MPI_Init and in choice.h, and on what MPI
// requires to be equal on all ranks. Any rank may still refuse it, and then all give it to MPI: see fallback.h. No
// mutex of ours is held while MPI may call us back.
#pragma once

#include <offramp.h>

#include <cstdint>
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

// MPI's own versions of those functions: their PMPI_ names lead back here.
inline Mpi real;

// Where the calls go that are large enough, and that the DPUs can run.
enum class Mode { kMpi, kMeasured, kDpu };

// Set by `offramp profile`. Open MPI passes variables with this prefix to other nodes unasked.
constexpr char kProfileVariable[] = "OMPI_OFFRAMP_PROFILE";

// Rank 0's, on every rank.
struct Settings {
  // No rank so much as connects to its agent.
  bool never = false;
  int64_t min_bytes = 256 * 1024;
  // Persistent calls count as non-blocking.
  Mode blocking = Mode::kMeasured, nonblocking = Mode::kMeasured;
  // Whether reductions that are not exact are offloaded, which timing must not decide.
  bool blocking_floats = false, nonblocking_floats = false;
  // For the uneven calls. Small ones are refused, which is safe in every program only if MPI calls us back: see
  // progress.h.
  bool alltoallv = HAS_PROGRESS_CALLBACK;
  // Offload from ranks that are not direct: those on a tcp link, or any.
  bool tcp = false, indirect = false;
  // Refused calls run as persistent collectives. MPI_Init clears this if some rank's MPI has none that are fit.
  bool persistent = true;
  bool report = false;
  bool profile = getenv(kProfileVariable);
  // No warning says that MPI runs what the DPUs might have: the user did not ask for the shim.
  bool quiet = false;
  // Keeps this run's groups apart from any other's.
  char job[32] = "";
};
inline Settings settings;
// Whether `offramp mpi-shim --install` put this shim here.
inline bool is_site_wide;

// Whether no setting forces calls onto the DPUs. Then a call that they cannot take must be no worse off for the
// attempt.
inline bool is_offload_optional() { return settings.blocking != Mode::kDpu && settings.nonblocking != Mode::kDpu; }

inline bool is_small(int64_t bytes) { return bytes < settings.min_bytes || bytes <= 0; }

inline int world_size;

// Null unless every rank has an agent.
inline offramp_client* client;
// Whether the report or the profiler wants the reason for each call that stays with MPI.
inline bool records_reasons;
// If not, every call goes straight to MPI.
inline bool is_active;

// Memory whose lifetime the shim knows is registered from this size. Less is cheap to pin for each call.
constexpr size_t kRegisteredBytes = 256 * 1024;

struct Outcome {
  offramp_code code = OFFRAMP_OK;
  std::string message;
  bool refused = false;
  // The first rank to blame, if any.
  int failed_rank = -1;

  // Whether every rank has, or will have, a reason to give the call to MPI. No buffer has changed then. A buffer that
  // the library rejects is MPI's to judge, since programs get away with much that the standard forbids.
  bool is_for_mpi() const {
    if (code == OFFRAMP_MISMATCH) return is_offload_optional();
    return refused && (code == OFFRAMP_RESOURCE_EXHAUSTED || code == OFFRAMP_INVALID_ARGUMENT);
  }
};

// Of what the library has just returned to this thread.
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
// In seconds. It is each rank's own.
int64_t read_init_timeout();
// Returns once every rank is known to have the shim. Else it ends the job.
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
