// What gaspi.f90 binds to where Fortran's types are not C's. As in GPI-2, a Fortran timeout or notification id is a
// default integer, so that programs can pass literals. A timeout of -1 widens to GASPI_BLOCK.
#include "internal.h"

#define ENTRY(name) __attribute__((visibility("default"))) gaspi_return_t gaspi_fortran_##name
#define REQUIRE_ID(id) REQUIRE((id) >= 0 && (id) < OFFRAMP_NOTIFICATIONS, GASPI_ERR_INV_NOTIF_ID)

typedef signed char byte;

ENTRY(proc_init)(int timeout) { return gaspi_proc_init(timeout); }
ENTRY(proc_term)(int timeout) { return gaspi_proc_term(timeout); }
ENTRY(proc_kill)(short rank, int timeout) { return gaspi_proc_kill(rank, timeout); }
ENTRY(proc_ping)(short rank, int timeout) { return gaspi_proc_ping(rank, timeout); }
ENTRY(connect)(short rank, int timeout) { return gaspi_connect(rank, timeout); }
ENTRY(disconnect)(short rank, int timeout) { return gaspi_disconnect(rank, timeout); }
ENTRY(group_commit)(byte group, int timeout) { return gaspi_group_commit(group, timeout); }
ENTRY(barrier)(byte group, int timeout) { return gaspi_barrier(group, timeout); }
ENTRY(wait)(byte queue, int timeout) { return gaspi_wait(queue, timeout); }
ENTRY(queue_create)(gaspi_queue_id_t* queue, int timeout) { return gaspi_queue_create(queue, timeout); }
ENTRY(queue_purge)(byte queue, int timeout) { return gaspi_queue_purge(queue, timeout); }
ENTRY(passive_queue_purge)(int timeout) { return gaspi_passive_queue_purge(timeout); }
ENTRY(segment_register)(byte id, short rank, int timeout) { return gaspi_segment_register(id, rank, timeout); }
ENTRY(segment_alloc)(byte id, long size, int policy) { return gaspi_segment_alloc(id, size, policy); }

ENTRY(segment_create)(byte id, long size, byte group, int timeout, int policy) {
  return gaspi_segment_create(id, size, group, timeout, policy);
}

ENTRY(segment_use)(byte id, void* memory, long size, byte group, int timeout, int description) {
  return gaspi_segment_use(id, memory, size, group, timeout, description);
}

#define ONE_PIECE byte local, long local_offset, short rank, byte remote, long remote_offset, long size
#define MANY_PIECES \
  int count, void *local, void *local_offset, short rank, void *remote, void *remote_offset, void *size
#define WHERE local, local_offset, rank, remote, remote_offset, size

ENTRY(write)(ONE_PIECE, byte queue, int timeout) { return gaspi_write(WHERE, queue, timeout); }
ENTRY(read)(ONE_PIECE, byte queue, int timeout) { return gaspi_read(WHERE, queue, timeout); }
ENTRY(write_list)(MANY_PIECES, byte queue, int timeout) { return gaspi_write_list(count, WHERE, queue, timeout); }
ENTRY(read_list)(MANY_PIECES, byte queue, int timeout) { return gaspi_read_list(count, WHERE, queue, timeout); }

ENTRY(write_notify)(ONE_PIECE, int id, int value, byte queue, int timeout) {
  REQUIRE_ID(id);
  return gaspi_write_notify(WHERE, id, value, queue, timeout);
}

ENTRY(read_notify)(ONE_PIECE, int id, byte queue, int timeout) {
  REQUIRE_ID(id);
  return gaspi_read_notify(WHERE, id, queue, timeout);
}

ENTRY(write_list_notify)(MANY_PIECES, byte segment, int id, int value, byte queue, int timeout) {
  REQUIRE_ID(id);
  return gaspi_write_list_notify(count, WHERE, segment, id, value, queue, timeout);
}

ENTRY(read_list_notify)(MANY_PIECES, byte segment, int id, byte queue, int timeout) {
  REQUIRE_ID(id);
  return gaspi_read_list_notify(count, WHERE, segment, id, queue, timeout);
}

ENTRY(notify)(byte segment, short rank, int id, int value, byte queue, int timeout) {
  REQUIRE_ID(id);
  return gaspi_notify(segment, rank, id, value, queue, timeout);
}

ENTRY(notify_waitsome)(byte segment, int first, int count, int* found, int timeout) {
  REQUIRE_ID(first);
  gaspi_notification_id_t id = first;
  TRY(gaspi_notify_waitsome(segment, first, count, &id, timeout));
  RETURN_VALUE(found, id);
}

ENTRY(notify_reset)(byte segment, int id, gaspi_notification_t* old) {
  REQUIRE_ID(id);
  return gaspi_notify_reset(segment, id, old);
}

ENTRY(passive_send)(byte segment, long offset, short rank, long size, int timeout) {
  return gaspi_passive_send(segment, offset, rank, size, timeout);
}

ENTRY(passive_receive)(byte segment, long offset, gaspi_rank_t* rank, long size, int timeout) {
  return gaspi_passive_receive(segment, offset, rank, size, timeout);
}

ENTRY(atomic_fetch_add)(byte segment, long offset, short rank, long value, gaspi_atomic_value_t* old, int timeout) {
  return gaspi_atomic_fetch_add(segment, offset, rank, value, old, timeout);
}

ENTRY(atomic_compare_swap)
(byte segment, long offset, short rank, long expected, long value, gaspi_atomic_value_t* old, int timeout) {
  return gaspi_atomic_compare_swap(segment, offset, rank, expected, value, old, timeout);
}

ENTRY(allreduce)(void* send, void* receive, int count, int op, int type, byte group, int timeout) {
  return gaspi_allreduce(send, receive, count, op, type, group, timeout);
}

ENTRY(allreduce_user)
(void* send, void* receive, int count, long element_size, gaspi_reduce_operation_t operation, void* state, byte group,
 int timeout) {
  return gaspi_allreduce_user(send, receive, count, element_size, operation, state, group, timeout);
}

// In Fortran the standard makes a time a whole number of milliseconds.
ENTRY(time_get)(long* ms) {
  gaspi_cycles_t ns;
  TRY(gaspi_time_cycles(&ns));
  RETURN_VALUE(ms, ns / 1000000);
}

ENTRY(time_ticks)(long* resolution_ms) { RETURN_VALUE(resolution_ms, 1); }

// Text goes into the caller's characters, and takes at most 64 with its NUL.
ENTRY(print_error)(int code, char* message) {
  strcpy(message, gaspi_error_str(code));
  return GASPI_SUCCESS;
}

ENTRY(statistic_counter_info)
(int counter, gaspi_statistic_argument_t* argument, char* name, char* description, gaspi_number_t* level) {
  gaspi_string_t own_name, own_description;
  TRY(gaspi_statistic_counter_info(counter, argument, &own_name, &own_description, level));
  strcpy(name, own_name);
  strcpy(description, own_description);
  return GASPI_SUCCESS;
}

__attribute__((visibility("default"))) void gaspi_fortran_printf(const char* text) { gaspi_printf("%s", text); }
