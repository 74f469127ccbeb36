// Tells one MPI from another, by its soname and its version: "libmpi.so.40 Open MPI v4.1.4". A shim fits only the MPI
// that it was built with. The soname alone would not do, as Open MPI 4 and 5 share theirs.
#pragma once

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "objects.h"

enum { kIdentityBytes = 256 };

// `get_version` is PMPI_Get_library_version, which may be called before MPI_Init. Not thread-safe.
static inline bool identify(void* get_version, char identity[kIdentityBytes]) {
  // Twice the largest MPI_MAX_LIBRARY_VERSION_STRING.
  static char version[16384];
  int length;
  Object library;
  if (!get_version || !find_object_at(get_version, &library)) return false;
  if (((int (*)(char*, int*))get_version)(version, &length) != 0) return false;
  // The rest of the string only says who built the library, and how.
  version[strcspn(version, ",\n")] = '\0';
  snprintf(identity, kIdentityBytes, "%.100s %.150s", library.soname, version);
  return true;
}
