#include "routing.h"

namespace shim {

bool is_aliased(const Collective& collective, int rank) {
  const char* const input = collective.input ? collective.input->first_byte() : nullptr;
  const char* const output = collective.output ? collective.output->first_byte() : nullptr;
  if (!input || !output) return false;
  return input == output || (collective.kind == Kind::kAllgather && input == output + rank * collective.input->bytes());
}

}  // namespace shim
