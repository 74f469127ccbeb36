// What LD_PRELOAD names. It is loaded into shells, launchers and daemons too, so it needs only libc and does next to
// nothing until a process calls MPI. Then it finds that MPI, however it was loaded, and loads the shim that fits it.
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

// A handle by which dlsym finds another object's `symbol`, or null. RTLD_NEXT would miss a library that Python has
// loaded with RTLD_LOCAL.
void* library_with(const char* symbol);
// `functions` holds MPI's own, and gets the shim's in their place. Returns false if no shim fits.
bool attach_shim(void* mpi, void** functions);
// Says why, if this is the first rank and the user wants to know.
__attribute__((format(printf, 1, 2))) void warn_of_plain_mpi(const char* format, ...);
// Lets dlsym find those of our names that a loaded library has too.
void reveal_names(void);
