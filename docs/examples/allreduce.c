// Sums an array across ranks. Rank and size come from the launcher.
#include <offramp.h>
#include <stdio.h>
#include <stdlib.h>

static void check(offramp_code code) {
  if (code == OFFRAMP_OK) return;
  fprintf(stderr, "%s: %s\n", offramp_code_name(code), offramp_error_message());
  exit(1);
}

int main(void) {
  offramp_client* client;
  offramp_request* request;
  offramp_result result;
  check(offramp_connect(NULL, &client));
  check(offramp_join(client, NULL, &request));
  check(offramp_wait(request, OFFRAMP_FOREVER, &result));
  offramp_group* group = result.group;

  const size_t count = 4000000;
  void* memory;
  check(offramp_allocate(client, count * sizeof(float), &memory));
  float* grads = memory;
  for (size_t at = 0; at < count; at++) grads[at] = offramp_rank(group) + 1;

  const offramp_call sum = {.collective = OFFRAMP_ALLREDUCE, .type = OFFRAMP_F32, .buffer = grads, .count = count};
  check(offramp_start(group, &sum, &request));
  // The call is under way, and needs nothing more from this process: compute here.
  check(offramp_wait(request, OFFRAMP_FOREVER, &result));

  printf("%g, summed on the %s\n", grads[count - 1], result.executed_on == OFFRAMP_SIDE_DPU ? "DPU" : "host");
  offramp_close(client);
  return 0;
}
