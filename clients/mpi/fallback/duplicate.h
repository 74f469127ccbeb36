// A private duplicate of a communicator, for its refused calls. Making it doubles the time of a constructor, so one is
// made only where persistent collectives will not serve, and for MPI_COMM_WORLD where they match no other form.
#pragma once

#include <memory>

#include "../shim.h"

namespace shim {

class Duplicate {
 public:
  // Collective and blocking. Null if MPI fails, or if some rank has too many.
  static std::unique_ptr<Duplicate> create(MPI_Comm comm);
  // Gives MPI back the communicators of those that are gone.
  static void free_unused();

  explicit Duplicate(MPI_Comm comm);
  ~Duplicate();

  // Makes its errors go where those of `comm` now do.
  void follow_errors_of(MPI_Comm comm);
  MPI_Comm comm() const { return comm_; }

 private:
  const MPI_Comm comm_;
  MPI_Errhandler handler_ = MPI_ERRHANDLER_NULL;
};

}  // namespace shim
