// Delays freeing a communicator or a persistent request until the shim's votes on it are complete.
#pragma once

#include <functional>

namespace shim {

// Calls `free` once `test_votes` returns true, and returns its code. After 1 s it leaves `free` to a later call,
// because the other ranks may be waiting for this rank.
int free_after_votes(std::function<bool()> test_votes, std::function<int()> free);
// Call this before MPI_Finalize.
void finish_votes();

}  // namespace shim
