// Writes, reads, notifications and atomics. A post waits for no other rank, so its timeout is not needed.
#include "internal.h"

// GASPI's arrays, with an element for each piece.
typedef struct {
  gaspi_number_t count;
  const gaspi_segment_id_t* local;
  const gaspi_offset_t* local_offset;
  const gaspi_segment_id_t* remote;
  const gaspi_offset_t* remote_offset;
  const gaspi_size_t* size;
} list;

typedef enum { WRITE, READ } direction;

static gaspi_return_t post(direction way, gaspi_rank_t rank, gaspi_queue_id_t queue, list given,
                           const offramp_notification* notification) {
  TRY(ofg_check_queue(queue));
  REQUIRE_RANK(rank);
  REQUIRE(!notification || notification->id < ofg_config.notification_num, GASPI_ERR_INV_NOTIF_ID);
  REQUIRE(!notification || notification->value, GASPI_ERR_INV_NOTIF_VAL);
  offramp_piece pieces[OFFRAMP_MAX_PIECES];
  uint32_t count = 0;
  uint64_t bytes = 0;
  for (gaspi_number_t at = 0; at < given.count; at++) {
    REQUIRE(given.size[at] <= ofg_config.transfer_size_max, GASPI_ERR_INV_COMMSIZE);
    pieces[count] = (offramp_piece){.segment = given.remote[at], .offset = given.remote_offset[at]};
    TRY(ofg_find_local(given.local[at], given.local_offset[at], given.size[at], &pieces[count].local));
    count += given.size[at] > 0;
    bytes += given.size[at];
  }
  const uint32_t entries = count + (notification != NULL);
  if (entries == 0) return GASPI_SUCCESS;
  REQUIRE(offramp_queue_size(ofg_world, queue) + entries <= ofg_config.queue_size_max, GASPI_QUEUE_FULL);
  const offramp_code code =
      (way == READ ? offramp_read : offramp_write)(ofg_world, queue, rank, pieces, count, notification);
  // Another thread may have filled it since.
  REQUIRE(code != OFFRAMP_RESOURCE_EXHAUSTED, GASPI_QUEUE_FULL);
  TRY(ofg_result(code));
  ofg_count(way == READ ? READS : WRITES, count);
  ofg_count(way == READ ? READ_BYTES : WRITTEN_BYTES, bytes);
  ofg_count(NOTIFICATIONS, notification != NULL);
  return GASPI_SUCCESS;
}

static gaspi_return_t post_list(direction way, gaspi_rank_t rank, gaspi_queue_id_t queue, list given,
                                const offramp_notification* notification) {
  REQUIRE(given.count > 0 && given.count <= ofg_config.rw_list_elem_max, GASPI_ERR_INV_NUM);
  REQUIRE(given.local && given.local_offset && given.remote && given.remote_offset && given.size, GASPI_ERR_NULLPTR);
  return post(way, rank, queue, given, notification);
}

// The parameters that transfers begin with, and the list that they make.
#define ONE_PIECE                                                                                      \
  gaspi_segment_id_t local, gaspi_offset_t local_offset, gaspi_rank_t rank, gaspi_segment_id_t remote, \
      gaspi_offset_t remote_offset, gaspi_size_t size
#define PIECE ((list){1, &local, &local_offset, &remote, &remote_offset, &size})
#define MANY_PIECES                                                                                             \
  gaspi_number_t count, const gaspi_segment_id_t *local, const gaspi_offset_t *local_offset, gaspi_rank_t rank, \
      const gaspi_segment_id_t *remote, const gaspi_offset_t *remote_offset, const gaspi_size_t *size
#define PIECES ((list){count, local, local_offset, remote, remote_offset, size})

PROCEDURE(write)(ONE_PIECE, gaspi_queue_id_t queue, UNUSED gaspi_timeout_t timeout) {
  return post(WRITE, rank, queue, PIECE, NULL);
}

PROCEDURE(read)(ONE_PIECE, gaspi_queue_id_t queue, UNUSED gaspi_timeout_t timeout) {
  return post(READ, rank, queue, PIECE, NULL);
}

PROCEDURE(write_notify)
(ONE_PIECE, gaspi_notification_id_t id, gaspi_notification_t value, gaspi_queue_id_t queue,
 UNUSED gaspi_timeout_t timeout) {
  return post(WRITE, rank, queue, PIECE, &(offramp_notification){remote, id, value});
}

PROCEDURE(read_notify)(ONE_PIECE, gaspi_notification_id_t id, gaspi_queue_id_t queue, UNUSED gaspi_timeout_t timeout) {
  return post(READ, rank, queue, PIECE, &(offramp_notification){local, id, 1});
}

PROCEDURE(write_list)(MANY_PIECES, gaspi_queue_id_t queue, UNUSED gaspi_timeout_t timeout) {
  return post_list(WRITE, rank, queue, PIECES, NULL);
}

PROCEDURE(read_list)(MANY_PIECES, gaspi_queue_id_t queue, UNUSED gaspi_timeout_t timeout) {
  return post_list(READ, rank, queue, PIECES, NULL);
}

PROCEDURE(write_list_notify)
(MANY_PIECES, gaspi_segment_id_t segment, gaspi_notification_id_t id, gaspi_notification_t value,
 gaspi_queue_id_t queue, UNUSED gaspi_timeout_t timeout) {
  return post_list(WRITE, rank, queue, PIECES, &(offramp_notification){segment, id, value});
}

PROCEDURE(read_list_notify)
(MANY_PIECES, gaspi_segment_id_t segment, gaspi_notification_id_t id, gaspi_queue_id_t queue,
 UNUSED gaspi_timeout_t timeout) {
  return post_list(READ, rank, queue, PIECES, &(offramp_notification){segment, id, 1});
}

PROCEDURE(notify)
(gaspi_segment_id_t segment, gaspi_rank_t rank, gaspi_notification_id_t id, gaspi_notification_t value,
 gaspi_queue_id_t queue, UNUSED gaspi_timeout_t timeout) {
  return post(WRITE, rank, queue, (list){0}, &(offramp_notification){segment, id, value});
}

static gaspi_return_t check_notifications(gaspi_segment_id_t segment, uint64_t first, gaspi_number_t count) {
  REQUIRE_RUNNING();
  REQUIRE(first + count <= ofg_config.notification_num, GASPI_ERR_INV_NOTIF_ID);
  return ofg_find_local(segment, 0, 0, &(offramp_local){0});
}

PROCEDURE(notify_waitsome)
(gaspi_segment_id_t segment, gaspi_notification_id_t first, gaspi_number_t count, gaspi_notification_id_t* found,
 gaspi_timeout_t timeout) {
  TRY(check_notifications(segment, first, count));
  if (count == 0) return GASPI_SUCCESS;
  REQUIRE(found, GASPI_ERR_NULLPTR);
  uint32_t id;
  TRY(ofg_timed_result(
      offramp_notification_wait(ofg_world, segment, first, count, ofg_timeout_ms(timeout), &id, NULL)));
  RETURN_VALUE(found, id);
}

PROCEDURE(notify_reset)(gaspi_segment_id_t segment, gaspi_notification_id_t id, gaspi_notification_t* old) {
  TRY(check_notifications(segment, id, 1));
  return ofg_result(offramp_notification_reset(ofg_world, segment, id, old));
}

// An atomic does not wait for another rank's program, so it ignores its timeout. It never returns GASPI_TIMEOUT, so a
// retry cannot apply it twice.
static gaspi_return_t check_atomic(gaspi_offset_t offset, gaspi_rank_t rank, const gaspi_atomic_value_t* old) {
  REQUIRE_RUNNING();
  REQUIRE_RANK(rank);
  REQUIRE(old, GASPI_ERR_NULLPTR);
  return offset % sizeof *old ? GASPI_ERR_UNALIGN_OFF : GASPI_SUCCESS;
}

PROCEDURE(atomic_fetch_add)
(gaspi_segment_id_t segment, gaspi_offset_t offset, gaspi_rank_t rank, gaspi_atomic_value_t value,
 gaspi_atomic_value_t* old, UNUSED gaspi_timeout_t timeout) {
  TRY(check_atomic(offset, rank, old));
  return ofg_result(offramp_fetch_add(ofg_world, rank, segment, offset, value, old, NULL));
}

PROCEDURE(atomic_compare_swap)
(gaspi_segment_id_t segment, gaspi_offset_t offset, gaspi_rank_t rank, gaspi_atomic_value_t expected,
 gaspi_atomic_value_t value, gaspi_atomic_value_t* old, UNUSED gaspi_timeout_t timeout) {
  TRY(check_atomic(offset, rank, old));
  return ofg_result(offramp_compare_swap(ofg_world, rank, segment, offset, expected, value, old, NULL));
}
