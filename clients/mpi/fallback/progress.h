// A refused call must start in MPI even if this rank is by then blocked in MPI_Recv, as the rank that is to send may be
// waiting for that call. So the shim has to get control while MPI blocks.
#pragma once

#include "fallback.h"

namespace shim {

// Adds `step` to `fallback`, and has MPI call `progress` until no fallback has steps left.
void schedule_step(Fallback& fallback, Fallback::Step step);
// Hears the agent, and takes the fallbacks' steps. Cheap enough to call in a spin.
void progress();

// For an MPI that does not call us back. Repeats `test` while a fallback has steps. If it never returns true, the
// caller may block.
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
