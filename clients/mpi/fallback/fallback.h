// How a communicator's calls reach MPI once a rank has refused to offload them.
//
// Only that rank knows at once. The others hear later, when the program may have started more collectives. So the call
// runs on a private duplicate of the communicator, in the program's order, or as a persistent collective that has kept
// its place: see duplicate.h and persistent.h. Either way it is a step here that starts it.
#pragma once

#include <list>

#include "../groups/calls.h"

namespace shim {

class Fallback : public std::enable_shared_from_this<Fallback> {
 public:
  // Returns true once it is done, and is called until then. It may run inside any call of MPI's.
  using Step = std::function<bool()>;

  // Only adds the step. Use `schedule_step` in progress.h, which also makes sure that the step will run.
  void enqueue(Step step);
  // Whether a call may start on the duplicate now.
  bool is_idle() const { return step_count_ == 0; }

  static bool any_has_steps() { return all_step_count_ > 0; }
  // Does what can be done of every one's steps, and never waits.
  static void run_all_steps();
  // Before MPI_Finalize. Steps are left only if the program has left a collective unfinished.
  static void abandon_all_steps();

 private:
  void run_steps();

  static inline std::atomic<size_t> all_step_count_;
  std::list<Step> steps_;
  std::atomic<size_t> step_count_ = 0;
};

}  // namespace shim
