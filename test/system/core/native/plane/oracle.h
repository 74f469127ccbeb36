// Computes a call's expected result with a serial reduction that shares no code with the product.
#pragma once

#include "recipes.h"

namespace offramp::test {

[[gnu::optimize("O1")]] inline void AddWords(char* sums, const char* terms, size_t bytes) {
  for (size_t at = 0; at < bytes; at += 4) {
    uint32_t sum, term;
    __builtin_memcpy(&sum, sums + at, 4);
    __builtin_memcpy(&term, terms + at, 4);
    sum += term;
    __builtin_memcpy(sums + at, &sum, 4);
  }
}

inline size_t InputBytes(const Shape& shape, size_t ranks) {
  return 4 * shape.count * (shape.collective == "ALLTOALL" || shape.collective == "REDUCE_SCATTER" ? ranks : 1);
}

inline std::string Expected(const Shape& shape, const std::vector<std::string>& inputs, size_t rank) {
  const std::string& name = shape.collective;
  if (name == "BROADCAST") return inputs[shape.root];
  const size_t bytes = 4 * shape.count, at = inputs[0].size() > bytes ? rank * bytes : 0;
  const bool joins = name == "ALLGATHER" || name == "ALLTOALL";
  std::string result(joins ? 0 : bytes, 0);
  for (size_t from = 0; from < (name == "SCAN" ? rank + 1 : inputs.size()); from++) {
    joins ? void(result.append(inputs[from], at, bytes)) : AddWords(result.data(), inputs[from].data() + at, bytes);
  }
  return result;
}

}  // namespace offramp::test
