// Where a communicator's calls go once a rank has refused to offload them.
//
// Only that rank knows at once. The others hear later, when the program may have started more collectives, so the call
// runs on a private duplicate of the communicator. Calls start there in the program's order, each once it is known to
// be refused.
#pragma once

#include <list>

#include "calls.h"

namespace shim {

class Fallback : public std::enable_shared_from_this<Fallback> {
 public:
  // Returns true once it is done, and is called until then. It may run inside any call of MPI's.
  using Step = std::function<bool()>;

  // Whether this rank may have another.
  static bool has_room();
  // Gives MPI back the communicators of those that are gone.
  static void free_unused();
  // Collective and blocking. Null if MPI fails.
  static std::shared_ptr<Fallback> create(MPI_Comm comm);

  explicit Fallback(MPI_Comm comm);
  ~Fallback();

  // Makes its errors go where those of `comm` now do.
  void follow_errors_of(MPI_Comm comm);
  void enqueue(Step step);
  // Whether a call may start on it now.
  bool is_idle() const { return step_count_ == 0; }
  // Returns once it is. It needs the other ranks to have started the calls so far.
  void await_idle() const;
  MPI_Comm comm() const { return comm_; }

  static bool any_has_steps() { return all_step_count_ > 0; }
  // Does what can be done of every one's steps, and never waits.
  static void take_all_steps();
  // Before MPI_Finalize. Steps are left only if the program has left a collective unfinished.
  static void abandon_all_steps();

 private:
  void take_steps();

  static inline std::atomic<size_t> all_step_count_;
  const MPI_Comm comm_;
  MPI_Errhandler handler_ = MPI_ERRHANDLER_NULL;
  std::list<Step> steps_;
  std::atomic<size_t> step_count_ = 0;
};

}  // namespace shim
