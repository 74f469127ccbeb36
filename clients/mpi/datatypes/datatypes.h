// Finds the size of a datatype quickly, and keeps a datatype alive.
#pragma once

#include <memory>

#include "../shim.h"

namespace shim {

// Handles are pointers in some MPIs, and numbers in others.
template <class Handle>
uint8_t slot_of(Handle handle) {
  return (uintptr_t)handle * uint64_t{0x9e3779b97f4a7c15} >> 56;
}

// The sizes of common predefined types. Asking MPI would add a tenth to the time of a small call on shared memory.
inline struct KnownType {
  MPI_Datatype type;
  MPI_Count size;
} known_types[256];

// Returns 0 for a type that is not in the table.
inline MPI_Count size_if_known(MPI_Datatype type) {
  const KnownType& known = known_types[slot_of(type)];
  return known.type == type ? known.size : 0;
}

inline MPI_Count size_of(MPI_Datatype type) {
  MPI_Count size = size_if_known(type);
  if (size == 0 && type != MPI_DATATYPE_NULL) PMPI_Type_size_x(type, &size);
  return size;
}

// If two types hash to the same entry, the later one wins.
inline void cache_type_sizes() {
  for (const MPI_Datatype type : {MPI_SHORT,
                                  MPI_UNSIGNED_CHAR,
                                  MPI_INT32_T,
                                  MPI_UINT32_T,
                                  MPI_INT64_T,
                                  MPI_UINT64_T,
                                  MPI_UNSIGNED_LONG_LONG,
                                  MPI_LONG_LONG,
                                  MPI_UNSIGNED_LONG,
                                  MPI_UNSIGNED,
                                  MPI_LONG,
                                  MPI_C_DOUBLE_COMPLEX,
                                  MPI_CHARACTER,
                                  MPI_LOGICAL,
                                  MPI_COMPLEX,
                                  MPI_DOUBLE_COMPLEX,
                                  MPI_REAL,
                                  MPI_INTEGER,
                                  MPI_DOUBLE_PRECISION,
                                  MPI_CHAR,
                                  MPI_BYTE,
                                  MPI_FLOAT,
                                  MPI_INT,
                                  MPI_DOUBLE}) {
    if (type != MPI_DATATYPE_NULL) known_types[slot_of(type)] = {type, size_of(type)};
  }
}

inline bool is_predefined(MPI_Datatype type) {
  int combiner;
#if HAS_MPI(4, 0)
  // The other form fails for a type that was made with large counts.
  MPI_Count counts[4];
  PMPI_Type_get_envelope_c(type, &counts[0], &counts[1], &counts[2], &counts[3], &combiner);
#else
  int counts[3];
  PMPI_Type_get_envelope(type, &counts[0], &counts[1], &counts[2], &combiner);
#endif
  return combiner == MPI_COMBINER_NAMED;
}

// A datatype that stays valid after the program frees its handle. Destroy the last copy only where MPI may be called.
class KeptType {
 public:
  explicit KeptType(MPI_Datatype type) : type_(type) {
    if (type == MPI_DATATYPE_NULL || is_predefined(type)) return;
    // MPI_Type_dup would run the program's attribute callbacks.
    PMPI_Type_contiguous(1, type, &type_);
    PMPI_Type_commit(&type_);
    owner_.reset(static_cast<void*>(nullptr), [kept = type_](void*) mutable { PMPI_Type_free(&kept); });
  }

  operator MPI_Datatype() const { return type_; }

 private:
  MPI_Datatype type_;
  std::shared_ptr<void> owner_;
};

}  // namespace shim
