// Memory that the DPU can reach: the program's, from MPI_Alloc_mem, and ours, for copies of any other.
#pragma once

#include <memory>

#include "shim.h"

namespace shim {

struct ReturnStaging {
  void operator()(char* memory) const;
};
using Staging = std::unique_ptr<char, ReturnStaging>;

// Null, with `failure` set, if the agent refuses.
Staging take_staging(size_t bytes, Outcome& failure);

}  // namespace shim
