// A private duplicate of a communicator, on which its refused calls run. Making one doubles the time of a constructor.
// So MPICH's MPI_COMM_WORLD gets one (see kFormsMatch), and other communicators do only if placeholders cannot be used:
// on MPI 3 without persistent collectives, with hcoll or UCC, or with OFFRAMP_MPI_PERSISTENT=0.
#pragma once

#include <memory>

#include "../shim.h"

namespace shim {

class Duplicate {
 public:
  // Collective and blocking. Null if MPI fails, or if some rank has too many.
  static std::unique_ptr<Duplicate> create(MPI_Comm comm);
  // Frees the communicators of duplicates that have been destroyed.
  static void free_unused();

  explicit Duplicate(MPI_Comm comm);
  ~Duplicate();

  // Gives the duplicate the current error handler of `comm`.
  void follow_errors_of(MPI_Comm comm);
  MPI_Comm comm() const { return comm_; }

 private:
  const MPI_Comm comm_;
  MPI_Errhandler handler_ = MPI_ERRHANDLER_NULL;
};

}  // namespace shim
