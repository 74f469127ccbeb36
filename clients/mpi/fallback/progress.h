// Gets control while the program is blocked in MPI. A refused call must start even if this rank is in MPI_Recv by then,
// because the sender may be waiting for that call.
#pragma once

#include "fallback.h"

namespace shim {

// Adds `step` to `fallback`, and has MPI call `progress` until no fallback has steps left.
void schedule_step(Fallback& fallback, Fallback::Step step);
// Polls for completions, and runs the fallbacks' steps. It is cheap enough to call in a spin loop.
void progress();

// For an MPI with no progress callback. Repeats `test` while a fallback has steps, and returns true if `test` did.
// Otherwise the caller may now block.
template <class Test>
bool spin_with_progress([[maybe_unused]] Test test) {
#if !HAS_PROGRESS_CALLBACK
  for (; Fallback::any_has_steps(); progress()) {
    if (test()) return true;
  }
#endif
  return false;
}

}  // namespace shim
