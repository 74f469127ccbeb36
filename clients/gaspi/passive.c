// Passive messages. A send that times out stays posted. Otherwise a send and a receive that both use GASPI_TEST would
// never meet.
#include "internal.h"

typedef struct {
  offramp_local message;
  gaspi_rank_t rank;
  offramp_request* request;
} passive_send;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
// The sends that wait to be repeated. A thread takes one out while it waits for it.
static passive_send timed_out[OFFRAMP_QUEUE_ENTRIES];
static gaspi_number_t timed_out_count, unfinished_count;

static bool is_repeat(const passive_send* a, const passive_send* b) {
  return a->rank == b->rank && a->message.segment == b->message.segment && a->message.offset == b->message.offset &&
         a->message.bytes == b->message.bytes;
}

// Resumes the timed-out send that this one repeats, or starts a new send.
static gaspi_return_t start_or_resume(passive_send* send) {
  HOLD(&lock);
  for (passive_send* at = timed_out; at < timed_out + timed_out_count; at++) {
    if (!is_repeat(at, send)) continue;
    send->request = at->request;
    *at = timed_out[--timed_out_count];
    return GASPI_SUCCESS;
  }
  REQUIRE(unfinished_count < ofg_config.passive_queue_size_max, GASPI_QUEUE_FULL);
  TRY(ofg_result(offramp_passive_send(ofg_world, send->rank, &send->message, OFFRAMP_FOREVER, &send->request)));
  unfinished_count++;
  return GASPI_SUCCESS;
}

static gaspi_return_t find_message(gaspi_segment_id_t segment, gaspi_offset_t offset, gaspi_size_t size,
                                   offramp_local* message) {
  REQUIRE_RUNNING();
  REQUIRE(size <= ofg_config.passive_transfer_size_max, GASPI_ERR_INV_COMMSIZE);
  return ofg_find_local(segment, offset, size, message);
}

PROCEDURE(passive_send)
(gaspi_segment_id_t segment, gaspi_offset_t offset, gaspi_rank_t rank, gaspi_size_t size, gaspi_timeout_t timeout) {
  passive_send send = {.rank = rank};
  TRY(find_message(segment, offset, size, &send.message));
  REQUIRE_RANK(rank);
  TRY(start_or_resume(&send));
  const gaspi_return_t result = ofg_finish_by(&send.request, ofg_deadline(timeout), NULL);
  HOLD(&lock);
  if (send.request)
    timed_out[timed_out_count++] = send;
  else
    unfinished_count--;
  return result;
}

PROCEDURE(passive_receive)
(gaspi_segment_id_t segment, gaspi_offset_t offset, gaspi_rank_t* rank, gaspi_size_t size, gaspi_timeout_t timeout) {
  offramp_local room;
  TRY(find_message(segment, offset, size, &room));
  REQUIRE(rank, GASPI_ERR_NULLPTR);
  int32_t sender;
  TRY(ofg_timed_result(offramp_passive_receive(ofg_world, &room, ofg_timeout_ms(timeout), &sender, NULL, NULL)));
  RETURN_VALUE(rank, sender);
}

void ofg_purge_passive(int segment) {
  HOLD(&lock);
  for (gaspi_number_t at = timed_out_count; at-- > 0;) {
    if (segment != OFG_EVERY_SEGMENT && (int)timed_out[at].message.segment != segment) continue;
    offramp_cancel(timed_out[at].request);
    offramp_wait(timed_out[at].request, OFFRAMP_FOREVER, NULL);
    timed_out[at] = timed_out[--timed_out_count];
    unfinished_count--;
  }
}

PROCEDURE(passive_queue_purge)(UNUSED gaspi_timeout_t timeout) {
  REQUIRE_RUNNING();
  ofg_purge_passive(OFG_EVERY_SEGMENT);
  return GASPI_SUCCESS;
}
