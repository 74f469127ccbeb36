// The arguments of a call that MPI is to make. A program may free its datatypes once the call has returned, and
// Fortran's bindings its arrays, so a call that starts later needs its own.
#pragma once

#include <memory>
#include <vector>

#include "persistent.h"

namespace shim {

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

// For a call that starts now.
struct Borrow {
  MPI_Datatype type(MPI_Datatype type) const { return type; }
  template <class Element>
  const Element* array(const Element* elements) const {
    return elements;
  }
};

// For one that may start later.
struct Keep {
  // Of the communicator.
  int size;

  struct Type {
    MPI_Datatype given;
    std::shared_ptr<MPI_Datatype> kept;
    operator MPI_Datatype() const { return kept ? *kept : given; }
  };

  template <class Element>
  struct Array {
    std::vector<Element> kept;
    operator const Element*() const { return kept.data(); }
  };

  Type type(MPI_Datatype type) const {
    if (type == MPI_DATATYPE_NULL || is_predefined(type)) return {type, nullptr};
    const std::shared_ptr<MPI_Datatype> kept(new MPI_Datatype, [](MPI_Datatype* kept) {
      PMPI_Type_free(kept);
      delete kept;
    });
    // MPI_Type_dup would run the program's attribute callbacks.
    PMPI_Type_contiguous(1, type, kept.get());
    PMPI_Type_commit(kept.get());
    return {type, kept};
  }

  template <class Element>
  Array<Element> array(const Element* elements) const {
    return {{elements, elements + (elements ? size : 0)}};
  }
};

// Starts `function` with these arguments on the communicator that it is given, or makes its persistent form there.
template <auto function, class... Arguments>
auto mpi_call(Arguments... arguments) {
  return [=](MPI_Comm comm, [[maybe_unused]] bool persistent, MPI_Request* request) {
#if KEEPS_PLACES
    if (persistent) return (real.*kPersistentForm<function>)(arguments..., comm, MPI_INFO_NULL, request);
#endif
    return (real.*function)(arguments..., comm, request);
  };
}

}  // namespace shim
