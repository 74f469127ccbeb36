// The send or receive buffer of a collective that moves data: one block for each rank, or for each neighbour.
#pragma once

#include <type_traits>

#include "../datatypes/buffer.h"

namespace shim {

// Returns -1 for counts that MPI will reject.
template <class Count>
MPI_Count sum_of(const Count* counts, int size) {
  MPI_Count sum = 0;
  for (int i = 0; i < size; sum += counts[i++]) {
    if (!counts || counts[i] < 0) return -1;
  }
  return sum;
}

// In place of displacements: the blocks follow each other.
struct Adjacent {};
// In place of displacements: every destination gets the same block, as in an allgather.
struct Repeated {};

// `Counts` and `Types` are each one value, or an array. With an array of types, displacements are in bytes.
template <class Counts, class Displacements, class Types>
struct Blocks {
  const void* base;
  Counts counts;
  Displacements displacements;
  Types types;

  static constexpr bool kHasTypes = !std::is_same_v<Types, MPI_Datatype>;

  // The bytes in the first `size` blocks. Negative for arguments that MPI will reject.
  MPI_Count bytes(int size) const {
    if constexpr (!std::is_pointer_v<Counts>) {
      return size > 0 ? size * counts * size_of(types) : 0;
    } else {
      const MPI_Count count = sum_of(counts, size);
      if (count < 0 || (size > 0 && !displacements)) return -1;
      if constexpr (kHasTypes) {
        if (size > 0 && !types) return -1;
        MPI_Count sum = 0;
        for (int i = 0; i < size; i++) sum += counts[i] > 0 ? counts[i] * size_of(types[i]) : 0;
        return sum;
      } else {
        return count > 0 ? count * size_of(types) : 0;
      }
    }
  }

  void add_to(Buffer& buffer, int index) const {
    if constexpr (kHasTypes) {
      buffer.add_at_byte(types[index], counts[index], displacements[index]);
    } else if constexpr (std::is_pointer_v<Counts>) {
      buffer.add(types, counts[index], displacements[index]);
    } else {
      buffer.add(types, counts, std::is_same_v<Displacements, Adjacent> ? index * counts : 0);
    }
  }

  Buffer all(int size) const {
    Buffer buffer(base);
    for (int index = 0; index < size; index++) add_to(buffer, index);
    return buffer;
  }

  // Returns a block for each of `size` ranks. The block is empty unless the rank is in `neighbors`.
  Buffer by_rank(const std::vector<int>& neighbors, int size) const {
    std::vector<int> indices(size, -1);
    for (size_t index = 0; index < neighbors.size(); index++) {
      if (neighbors[index] != MPI_PROC_NULL) indices[neighbors[index]] = index;
    }
    Buffer buffer(base);
    for (const int index : indices) index < 0 ? buffer.add(MPI_BYTE, 0, 0) : add_to(buffer, index);
    return buffer;
  }
};

template <class Counts, class Displacements, class Types>
Blocks(const void*, Counts, Displacements, Types) -> Blocks<Counts, Displacements, Types>;

}  // namespace shim
