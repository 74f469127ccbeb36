// A communicator or a persistent request must outlast its votes, which the program knows nothing of.
#pragma once

#include <functional>

namespace shim {

// Calls `free` once `settle` returns true, and returns its code. If that takes long, it is left to a later call, since
// the other ranks may be waiting for this one to go on.
int free_after_votes(std::function<bool()> test_votes, std::function<int()> free);
// Before MPI_Finalize.
void finish_votes();

}  // namespace shim
