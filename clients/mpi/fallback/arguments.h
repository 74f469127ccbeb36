// Captures a call's arguments so that MPI can run it. Once the call returns, the program may free its datatypes, and
// Fortran's bindings may free their arrays. So a call that starts later needs copies.
#pragma once

#include <vector>

#include "../datatypes/datatypes.h"
#include "placeholder.h"

namespace shim {

// Uses the program's arguments as they are, for a call that starts now.
struct Borrow {
  MPI_Datatype type(MPI_Datatype type) const { return type; }
  template <class Element>
  const Element* array(const Element* elements, int) const {
    return elements;
  }
  template <class Types, class Count>
  Types types(Types types, const Count*, int) const {
    return types;
  }
};

// Copies the arguments, for a call that may start later.
struct Keep {
  template <class Element>
  struct Array {
    // Never empty, as MPI may reject a null pointer.
    std::vector<Element> kept;
    std::vector<KeptType> types = {};
    operator const Element*() const { return kept.data(); }
  };

  KeptType type(MPI_Datatype type) const { return KeptType(type); }

  template <class Element>
  Array<Element> array(const Element* elements, int count) const {
    if (count == 0) return {{Element{}}};
    return {{elements, elements + count}};
  }

  KeptType types(MPI_Datatype type, const void*, int) const { return KeptType(type); }

  template <class Count>
  Array<MPI_Datatype> types(const MPI_Datatype* types, const Count* counts, int count) const {
    auto all = array(types, count);
    for (int i = 0; i < count; i++)
      all.kept[i] = counts[i] > 0 ? MPI_Datatype{all.types.emplace_back(types[i])} : MPI_BYTE;
    return all;
  }
};

// The other forms of the non-blocking `function`.
template <auto function>
constexpr auto kBlockingForm = nullptr;
template <auto function>
constexpr auto kPersistentForm = nullptr;

#define FORM(table, function, other) \
  template <>                        \
  inline constexpr auto table<&Mpi::function> = &Mpi::other;
#if HAS_PLACEHOLDERS
#define FORMS(X, c, name, iname, ...) \
  FORM(kBlockingForm, iname##c, name##c) FORM(kPersistentForm, iname##c, name##_init##c)
#else
#define FORMS(X, c, name, iname, ...) FORM(kBlockingForm, iname##c, name##c)
#endif
EACH_COLLECTIVE(FORMS, , )
#if HAS_MPI(4, 0)
EACH_COLLECTIVE(FORMS, , _c)
#endif
#undef FORMS
#undef FORM

// Returns a closure that calls any form of `function` with these arguments, on any communicator.
template <auto function, class... Arguments>
auto mpi_call(Arguments... arguments) {
  return [=](MPI_Comm comm, Form form, MPI_Request* request) {
    if (form == Form::kBlocking) return (real.*kBlockingForm<function>)(arguments..., comm);
#if HAS_PLACEHOLDERS
    if (form == Form::kPersistent) return (real.*kPersistentForm<function>)(arguments..., comm, MPI_INFO_NULL, request);
#endif
    return (real.*function)(arguments..., comm, request);
  };
}

}  // namespace shim
