// Private memory for the packed form of a buffer that is not contiguous.
#pragma once

#include <memory>

#include "../shim.h"

namespace shim {

struct ReturnScratch {
  size_t bytes;
  void operator()(char* memory) const;
};
using Scratch = std::unique_ptr<char, ReturnScratch>;

// Null if there is no memory.
Scratch take_scratch(size_t bytes);

}  // namespace shim
