// Runs a communicator's calls in MPI once a rank has refused to offload them.
//
// Only the refusing rank knows at once. The others learn later, when the program may have started more collectives, and
// MPI requires the same order on all ranks. So the call runs either on a private duplicate, in program order
// (duplicate.h), or on a placeholder (placeholder.h). In both cases a step in this queue starts it.
#pragma once

#include <list>

#include "../groups/calls.h"

namespace shim {

class Fallback : public std::enable_shared_from_this<Fallback> {
 public:
  // A step is called until it returns true. It may run inside any MPI call.
  using Step = std::function<bool()>;

  // Only adds the step. Use `schedule_step` in progress.h, which also makes sure that the step will run.
  void enqueue(Step step);
  // Whether a call may start on the duplicate now.
  bool is_idle() const { return step_count_ == 0; }

  static bool any_has_steps() { return all_step_count_ > 0; }
  // Runs the steps of every Fallback as far as possible. Never waits.
  static void run_all_steps();
  // Call this before MPI_Finalize. Steps remain only if the program has left a collective unfinished.
  static void abandon_all_steps();

 private:
  void run_steps();

  static inline std::atomic<size_t> all_step_count_;
  std::list<Step> steps_;
  std::atomic<size_t> step_count_ = 0;
};

}  // namespace shim
