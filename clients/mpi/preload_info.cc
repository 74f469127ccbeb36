// The entry point that the preload calls before offramp_mpi_attach.
#include "shim.h"

// Returns the names of the functions that offramp_mpi_attach takes, in order, and then a null.
extern "C" __attribute__((visibility("default"))) const char* const* offramp_mpi_prepare(bool is_site_wide) {
  shim::is_site_wide = is_site_wide;
#define NAME(name, arity) "PMPI_" #name,
#define EXTENSION_NAME(name, arity) "PMPIX_" #name,
  static const char* const names[] = {FUNCTIONS(NAME, EXTENSION_NAME) nullptr};
#undef NAME
#undef EXTENSION_NAME
  return names;
}
