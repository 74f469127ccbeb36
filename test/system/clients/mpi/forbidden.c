// A library to preload. It makes process_vm_readv fail, as it does in a sandbox.
#include <errno.h>

long process_vm_readv(void) { return errno = EPERM, -1; }
