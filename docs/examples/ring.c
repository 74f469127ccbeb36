// Each rank writes its number into the next rank's memory.
#include <offramp.h>
#include <stdio.h>

int main(void) {
  offramp_client* client;
  offramp_request* request;
  offramp_result joined;
  offramp_segment_info segment;
  if (offramp_connect(NULL, &client) || offramp_join(client, NULL, &request) ||
      offramp_wait(request, OFFRAMP_FOREVER, &joined) ||
      offramp_segment_create(joined.group, 0, &(offramp_segment_options){.bytes = 8}, OFFRAMP_FOREVER, &segment,
                             NULL)) {
    goto failed;
  }
  offramp_group* group = joined.group;
  int32_t* cells = segment.memory;
  cells[0] = offramp_rank(group);

  const offramp_piece piece = {.local = {.memory = cells, .bytes = 4}, .segment = 0, .offset = 4};
  const offramp_notification arrived = {.segment = 0, .id = 0, .value = 1};
  if (offramp_write(group, 0, (cells[0] + 1) % offramp_size(group), &piece, 1, &arrived) ||
      offramp_notification_wait(group, 0, 0, 1, OFFRAMP_FOREVER, NULL, NULL) ||  // The previous rank's write is here.
      offramp_queue_wait(group, 0, OFFRAMP_FOREVER, NULL)) {
    goto failed;
  }
  printf("rank %d got %d\n", cells[0], cells[1]);
  offramp_close(client);
  return 0;

failed:
  fprintf(stderr, "%s\n", offramp_error_message());
  return 1;
}
