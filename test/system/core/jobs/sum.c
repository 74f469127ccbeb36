// One rank, which is told only what to add. Rank 1 is sum.js, so both clients must name the run alike.
#include "../../../unit/clients/c/support.h"

int main(int argc, char** argv) {
  assert(argc == 2);
  int32_t value = atoi(argv[1]);
  join();
  OK(run(group, SUM(.buffer = &value, .count = 1)));
  printf("%s: %d\n", argv[1], value);
  offramp_close(client);
}
