// Looks for MPI's functions as libraries do, by weak references and by dlsym, and starts MPI if it finds it.
// Python calls `main` too, from a shared object.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

// clang-format off
#define NAMES(X) \
  X(MPI_Init) X(PMPI_Init) X(MPI_Finalize) X(MPI_Barrier) X(MPI_Allreduce_c) X(PMPI_Allreduce_c) \
  X(MPI_Allreduce_init) X(MPIX_Allreduce_init) X(MPI_Request_get_status_all)
// clang-format on
#define DECLARE(name) __attribute__((weak)) int name();
NAMES(DECLARE)

#ifdef OWN_ASAN_OPTIONS
const char* __asan_default_options(void) { return "detect_leaks=0"; }
#endif

static int has_it_early;
__attribute__((constructor)) static void look_early(void) { has_it_early = MPI_Barrier != NULL; }

int main(void) {
  printf("early: %d\n", has_it_early);
#define SHOW(name) printf(#name ": weak %d, dlsym %d\n", name != NULL, dlsym(RTLD_DEFAULT, #name) != NULL);
  NAMES(SHOW)
  if (MPI_Init) printf("MPI_Init returned %d\n", MPI_Init(NULL, NULL));
  NAMES(SHOW)
  if (MPI_Finalize) printf("MPI_Finalize returned %d\n", MPI_Finalize());
  return fflush(stdout);
}
