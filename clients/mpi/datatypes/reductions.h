// Which of MPI's reductions Offramp's kernels compute.
#pragma once

#include <optional>

#include "../shim.h"

namespace shim {

// The element type and op of a call, in Offramp's terms. The default suits a collective that only moves data.
struct Elements {
  offramp_type type = OFFRAMP_U8;
  offramp_op op{};
  int bytes = 1;
  // Whether every MPI gives the same bits as the DPUs. Only then may timing choose where the call runs.
  bool is_exact = true;
};

// Returns nothing for a user-defined op, a type with no kernel, or a combination that the standard does not allow.
std::optional<Elements> reduction_of(MPI_Datatype type, MPI_Op op);

}  // namespace shim
