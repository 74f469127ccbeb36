// What every part of the shim uses. Each part replaces some of MPI's functions, in a `hook_` function.
//
// Ranks vote only in MPI_Init and when they make a communicator. After that, whether a call is offloaded depends only
// on those votes and on what MPI requires to be equal on all ranks. No lock of ours is held while MPI may call us back.
#pragma once

#include <offramp.h>

#include <cstdint>
#include <string>

#include "functions.h"

namespace shim {

struct Mpi {
#define MEMBER(name, arity) decltype(&PMPI_##name) name;
  FUNCTIONS(MEMBER)
#undef MEMBER
};

// MPI's own versions of those functions: their PMPI_ names lead back here.
inline Mpi real;

// Rank 0's, on every rank.
struct Settings {
  int64_t min_bytes = 256 * 1024;
  bool blocking = false;
  bool alltoallv = true;
  bool report = false;
  // Keeps this run's groups apart from any other's.
  char job[32] = "";
};
inline Settings settings;

// Null unless every rank has an agent.
inline offramp_client* client;

struct Outcome {
  offramp_code code = OFFRAMP_OK;
  std::string message;
};

// Of what the library has just returned to this thread.
inline Outcome outcome_of(offramp_code code) { return {code, code > OFFRAMP_OK ? offramp_error_message() : ""}; }

// Never destroyed, as a program may call MPI from an exit handler.
template <class State>
State& lasting() {
  static State& state = *new State;
  return state;
}

Settings read_settings();
// Passes `failure` to the error handler of `comm`, and returns its MPI error code.
int raise_error(MPI_Comm comm, const Outcome& failure);

void hook_collectives(Mpi& hooks);
void hook_communicators(Mpi& hooks);
void hook_memory(Mpi& hooks);
void hook_requests(Mpi& hooks);

}  // namespace shim
