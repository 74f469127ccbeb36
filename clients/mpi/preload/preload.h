// The preload is the library that LD_PRELOAD names. Shells, launchers and daemons load it too, so it needs only libc
// and does almost nothing until a process calls MPI. Then it finds that MPI and loads the matching shim.
#pragma once

#include <stdbool.h>

#define FOR_EVERY_MPI
#include "../functions.h"

#define EXPORTED __attribute__((visibility("default")))

#define INDEX(name, arity) kMPI_##name,
#define EXTENSION_INDEX(name, arity) kMPIX_##name,
enum { FUNCTIONS(INDEX, EXTENSION_INDEX) kFunctions };

// Each function's PMPI_ name. Its MPI_ name starts one letter later. Pointers would cost every process a relocation.
extern const char kNames[kFunctions][40];

// Returns a dlsym handle for another object that has `symbol`, or null. RTLD_NEXT would miss a library that Python has
// loaded with RTLD_LOCAL.
void* library_with(const char* symbol);
// Replaces MPI's entries in `functions` with the shim's. Returns false if no shim matches.
bool attach_shim(void* mpi, void** functions);
// Prints the reason, on the first rank only. A site-wide install prints it only with OFFRAMP_MPI_REPORT=1.
__attribute__((format(printf, 1, 2))) void warn_of_plain_mpi(const char* format, ...);
// Makes each of our names visible to dlsym if a loaded library has that name too.
void reveal_names(void);
