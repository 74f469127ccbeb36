// A rank alone in its group, which waits and prints the outcome.
#include <time.h>

#include "support.h"

#define COUNT 100000

int main(void) {
  join();
  const bool direct = is_direct();
  int32_t* values = allocate(COUNT + 1);
  values[COUNT] = 7;
  // Nobody sends, so only a failure or its deadline can end it.
  offramp_request* request = start(
      group,
      (offramp_call){
          .collective = OFFRAMP_RECEIVE, .type = OFFRAMP_I32, .buffer = values, .count = COUNT, .timeout_ms = 9000});
  // Once this is answered, the agent has passed the receive on.
  OK(barrier());
  puts("ready");
  const clock_t before = clock();
  const offramp_code code = finish(request);
  assert(clock() - before < CLOCKS_PER_SEC / 2);
  assert(values[COUNT] == 7);
  if (!direct) assert(offramp_is_shared(client, values, 4) == is_mapped_shared(values));
  printf("%s, %s: %s\n", offramp_code_name(code), is_mapped_shared(values) ? "shared" : "private",
         offramp_error_message());
  OK(offramp_free(client, values));
  offramp_close(client);
  return 0;
}
