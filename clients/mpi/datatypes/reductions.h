// Which of MPI's reductions Offramp's kernels compute.
#pragma once

#include <optional>

#include "../shim.h"

namespace shim {

// What Offramp takes a buffer to hold. The default suits a collective that only moves data.
struct Elements {
  offramp_type type = OFFRAMP_U8;
  offramp_op op{};
  int bytes = 1;
  // Whether every MPI gives the same bits as the DPUs, so that timing may choose between them.
  bool is_exact = true;
};

// Nothing for a user's op, for a type with no kernel, and for a pair that the standard does not allow.
std::optional<Elements> reduction_of(MPI_Datatype type, MPI_Op op);

}  // namespace shim
