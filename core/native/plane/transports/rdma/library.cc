#include "library.h"

#include <dlfcn.h>

namespace offramp::plane::rdma {
namespace {

Library Load() {
  Library library{};
  void* handle;
  const auto found = [&](void* pointer) {
    if (!pointer && library.error.empty()) library.error = dlerror();
    return pointer;
  };
#define OFFRAMP_FIND(name) library.name = reinterpret_cast<decltype(library.name)>(found(dlsym(handle, #name)));
  if (!(handle = found(dlopen("libibverbs.so.1", RTLD_NOW)))) return library;
  OFFRAMP_VERBS(OFFRAMP_FIND)
  if (!(handle = found(dlopen("librdmacm.so.1", RTLD_NOW)))) return library;
  OFFRAMP_CM(OFFRAMP_FIND)
#undef OFFRAMP_FIND
  return library;
}

}  // namespace

const Library& Lib() {
  // Never destroyed, since a thread may still be unpinning when the process exits.
  static const Library* const library = new Library(Load());
  return *library;
}

}  // namespace offramp::plane::rdma
