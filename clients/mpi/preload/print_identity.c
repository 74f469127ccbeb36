// A program, not part of the preload. It is run when a shim is built, to record which MPI that shim fits.
#include <mpi.h>

#include "identity.h"

int main(void) {
  char identity[kIdentityBytes];
  if (identify((void*)PMPI_Get_library_version, identity)) return fputs(identity, stdout) == EOF;
  fputs("MPI_Get_library_version failed\n", stderr);
  return 1;
}
