// The arguments of a call that MPI is to make. A program may free its datatypes once the call has returned, and
// Fortran's bindings its arrays, so a call that starts later needs its own.
#pragma once

#include <memory>
#include <vector>

#include "shim.h"

namespace shim {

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
    std::shared_ptr<MPI_Datatype> kept;
    operator MPI_Datatype() const { return kept ? *kept : MPI_DATATYPE_NULL; }
  };

  template <class Element>
  struct Array {
    std::vector<Element> kept;
    operator const Element*() const { return kept.data(); }
  };

  Type type(MPI_Datatype type) const {
    if (type == MPI_DATATYPE_NULL) return {};
    const std::shared_ptr<MPI_Datatype> kept(new MPI_Datatype, [](MPI_Datatype* kept) {
      PMPI_Type_free(kept);
      delete kept;
    });
    // MPI_Type_dup would run the program's attribute callbacks.
    PMPI_Type_contiguous(1, type, kept.get());
    PMPI_Type_commit(kept.get());
    return {kept};
  }

  template <class Element>
  Array<Element> array(const Element* elements) const {
    return {{elements, elements + (elements ? size : 0)}};
  }
};

// Starts `function` with these arguments, on the communicator that it is given.
template <auto function, class... Arguments>
auto mpi_call(Arguments... arguments) {
  return [=](MPI_Comm comm, MPI_Request* request) { return (real.*function)(arguments..., comm, request); };
}

}  // namespace shim
