// Prints what the library learns from its environment.
#include "launcher.h"

#include <stdio.h>

#include "protocol.h"

int main(void) {
  int32_t rank, size;
  char job[256], rendezvous[256];
  ofr_read_rendezvous(rendezvous, sizeof rendezvous);
  if (ofr_read_job(rendezvous, job, sizeof job)) strcpy(job, "unknown");
  if (ofr_read_rank(&rank, &size))
    printf("none");
  else
    printf("%d of %d", rank, size);
  printf(" in %s at %s", job, rendezvous);
  return 0;
}
