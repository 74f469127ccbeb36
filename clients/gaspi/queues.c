// Offramp's queues are always there, so creating one only marks it as in use.
#include "internal.h"

// A bit for each queue.
static atomic_uint created;

void ofg_make_queues(void) { created = (1u << ofg_config.queue_num) - 1; }

gaspi_return_t ofg_check_queue(gaspi_queue_id_t queue) {
  REQUIRE_RUNNING();
  return queue < OFFRAMP_QUEUES && created >> queue & 1 ? GASPI_SUCCESS : GASPI_ERR_INV_QUEUE;
}

PROCEDURE(queue_create)(gaspi_queue_id_t* made, UNUSED gaspi_timeout_t timeout) {
  REQUIRE_RUNNING();
  REQUIRE(made, GASPI_ERR_NULLPTR);
  for (gaspi_queue_id_t queue = 0; queue < OFFRAMP_QUEUES; queue++) {
    if (!(atomic_fetch_or(&created, 1u << queue) >> queue & 1)) RETURN_VALUE(made, queue);
  }
  return GASPI_ERR_INV_QUEUE;
}

PROCEDURE(wait)(gaspi_queue_id_t queue, gaspi_timeout_t timeout) {
  TRY(ofg_check_queue(queue));
  // An empty queue succeeds even after a rank is lost, because programs repeat the wait until it stops failing.
  if (offramp_queue_size(ofg_world, queue) == 0) return GASPI_SUCCESS;
  return ofg_timed_result(offramp_queue_wait(ofg_world, queue, ofg_timeout_ms(timeout), NULL));
}

// Waits for the posted transfers first, so that the next queue with this number starts empty.
PROCEDURE(queue_delete)(gaspi_queue_id_t queue) {
  TRY(ofg_check_queue(queue));
  const gaspi_return_t result = pgaspi_wait(queue, GASPI_BLOCK);
  created &= ~(1u << queue);
  return result;
}

PROCEDURE(queue_purge)(gaspi_queue_id_t queue, UNUSED gaspi_timeout_t timeout) {
  TRY(ofg_check_queue(queue));
  return ofg_result(offramp_queue_purge(ofg_world, queue));
}

PROCEDURE(queue_size)(gaspi_queue_id_t queue, gaspi_number_t* size) {
  TRY(ofg_check_queue(queue));
  RETURN_VALUE(size, offramp_queue_size(ofg_world, queue));
}

PROCEDURE(queue_num)(gaspi_number_t* count) {
  RETURN_VALUE(count, ofg_running ? (gaspi_number_t)__builtin_popcount(created) : ofg_config.queue_num);
}
