// How a communicator's calls reach MPI once a rank has refused to offload them.
//
// Only that rank knows at once. The others hear later, when the program may have started more collectives. So the call
// runs on a private duplicate of the communicator, in the program's order, or as a persistent collective that has kept
// its place: see duplicate.h and persistent.h. Either way it is a step here that starts it.
#pragma once

#include <list>

#include "calls.h"

namespace shim {

class Fallback : public std::enable_shared_from_this<Fallback> {
 public:
  // Returns true once it is done, and is called until then. It may run inside any call of MPI's.
  using Step = std::function<bool()>;

  void enqueue(Step step);
  // Whether a call may start on the duplicate now.
  bool is_idle() const { return step_count_ == 0; }
  // Returns once it is. It needs the other ranks to have started the calls so far.
  void await_idle(MPI_Comm duplicate) const;

  static bool any_has_steps() { return all_step_count_ > 0; }
  // Does what can be done of every one's steps, and never waits.
  static void take_all_steps();
  // Before MPI_Finalize. Steps are left only if the program has left a collective unfinished.
  static void abandon_all_steps();

 private:
  void take_steps();

  static inline std::atomic<size_t> all_step_count_;
  std::list<Step> steps_;
  std::atomic<size_t> step_count_ = 0;
};

}  // namespace shim
