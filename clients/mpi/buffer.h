// A buffer as MPI describes it. To Offramp it is the bytes of its type signature, which ranks with different datatypes
// have in common.
#pragma once

#include <vector>

#include "shim.h"

namespace shim {

inline MPI_Count size_of(MPI_Datatype type) {
  MPI_Count size = 0;
  if (type != MPI_DATATYPE_NULL) PMPI_Type_size_x(type, &size);
  return size;
}

class Buffer {
 public:
  struct Block {
    // In extents of the type.
    MPI_Count displacement, count;
  };

  Buffer(const void* base, MPI_Datatype type, std::vector<Block> blocks);
  Buffer(const void* base, MPI_Datatype type, MPI_Count count) : Buffer(base, type, {{0, count}}) {}

  // If not, MPI will have something to say about it.
  bool is_valid() const;
  size_t bytes() const;
  std::vector<uint64_t> block_bytes() const;
  // Whether the CPU can read it, as it cannot a GPU's memory.
  bool is_host_memory() const;
  // Null if it is empty.
  const char* first_byte() const;
  // Where the bytes are, if they lie in order and with no gap. Else null.
  char* contiguous() const;

  void pack(char* packed) const { copy(packed, true); }
  void unpack(char* packed) const { copy(packed, false); }

  // The program may free its datatype while a call is pending.
  void retain_type();
  void release_type();

 private:
  char* origin_of(const Block& block) const { return base_ + block.displacement * extent_; }
  bool is_run(const Block& block) const { return dense_ && (block.count == 1 || extent_ == size_); }
  void copy(char* packed, bool packing) const;

  char* base_;
  MPI_Datatype type_;
  std::vector<Block> blocks_;
  MPI_Count size_, extent_ = 0, first_byte_ = 0, span_ = 0;
  // One element is a run of bytes, in the order of its signature.
  bool dense_ = false;
  bool retained_ = false;
};

}  // namespace shim
