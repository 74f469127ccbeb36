// To preload: process_vm_readv, as a sandbox that forbids it answers.
#include <errno.h>

long process_vm_readv(void) { return errno = EPERM, -1; }
