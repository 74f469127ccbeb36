// A buffer as MPI describes it. Offramp moves the bytes of its type signature, which are the same on all ranks even if
// their datatypes differ.
#pragma once

#include <vector>

#include "datatypes.h"

namespace shim {

class Buffer {
 public:
  // Makes a buffer with no blocks.
  explicit Buffer(const void* base) : base_(static_cast<char*>(const_cast<void*>(base))) {}
  Buffer(const void* base, MPI_Datatype type, MPI_Count count) : Buffer(base) { add(type, count, 0); }

  // Each adds a block. `first` is in extents of the type.
  void add(MPI_Datatype type, MPI_Count count, MPI_Count first);
  void add_at_byte(MPI_Datatype type, MPI_Count count, MPI_Count offset);

  // A buffer of that block alone.
  Buffer block(int index) const;

  // False for arguments that MPI will reject.
  bool is_valid() const { return is_valid_; }
  size_t bytes() const;
  std::vector<uint64_t> block_bytes() const;
  // Whether the CPU can read the buffer. It cannot read GPU memory.
  bool is_host_memory() const;
  // Null if it is empty.
  const char* first_byte() const;
  // The start of the bytes if they are in order and have no gaps, or else null.
  char* contiguous() const;

  void pack(char* packed) const { copy(packed, true); }
  void unpack(char* packed) const { copy(packed, false); }

  // Copies the datatypes, as the program may free them while a call is pending.
  void keep_types();

 private:
  struct Layout {
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Count size = 0, extent = 0, first_byte = 0, span = 0;
    // Whether one element is contiguous, and in the order of its signature.
    bool is_dense = false;
  };

  struct Block {
    char* origin;
    MPI_Count count;
    Layout layout;

    MPI_Count bytes() const { return count * layout.size; }
    char* start() const { return origin + layout.first_byte; }
    bool is_run() const { return layout.is_dense && (count == 1 || layout.extent == layout.size); }
  };

  const Layout& layout_of(MPI_Datatype type);
  void copy(char* packed, bool packing) const;

  char* base_;
  std::vector<Block> blocks_;
  // A cache, as most buffers have only one type.
  Layout last_layout_;
  std::vector<KeptType> kept_types_;
  bool is_valid_ = true;
};

}  // namespace shim
