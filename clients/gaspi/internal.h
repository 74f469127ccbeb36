// What the files of the GASPI library share. All ranks form one Offramp group, which carries every one-sided call.
#pragma once

#include <offramp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "include/GASPI.h"

// Begins the definition of pgaspi_NAME. As the profiling interface asks, gaspi_NAME is a weak alias of it.
#define PROCEDURE(name)                                                                       \
  extern __typeof__(gaspi_##name) pgaspi_##name __attribute__((visibility("default")));       \
  extern __typeof__(gaspi_##name) gaspi_##name __attribute__((weak, alias("pgaspi_" #name))); \
  gaspi_return_t pgaspi_##name

#define REQUIRE(condition, otherwise)     \
  do {                                    \
    if (!(condition)) return (otherwise); \
  } while (0)
#define TRY(call)                        \
  do {                                   \
    const gaspi_return_t tried = (call); \
    if (tried) return tried;             \
  } while (0)
#define REQUIRE_RUNNING() REQUIRE(ofg_running, GASPI_ERR_NOINIT)
#define REQUIRE_RANK(rank) REQUIRE((rank) < offramp_size(ofg_world), GASPI_ERR_INV_RANK)
// Stores a getter's value and returns.
#define RETURN_VALUE(pointer, value) return (pointer) ? (*(pointer) = (value), GASPI_SUCCESS) : GASPI_ERR_NULLPTR
#define UNUSED __attribute__((unused))

// Holds the mutex until the end of the block.
#define HOLD(mutex) pthread_mutex_t* held __attribute__((cleanup(ofg_unlock))) = (pthread_mutex_lock(mutex), mutex)
static inline void ofg_unlock(pthread_mutex_t** held) { pthread_mutex_unlock(*held); }

// config.c. The handles stay valid after gaspi_proc_term, as another thread may still be in a call.
extern atomic_bool ofg_running;
extern offramp_client* ofg_client;
extern offramp_group* ofg_world;
extern gaspi_config_t ofg_config;

// errors.c. GASPI's codes carry no text, so these print the cause of a GASPI_ERROR.
gaspi_return_t ofg_fail(const char* format, ...) __attribute__((format(printf, 1, 2)));
// Converts a collective's code. A timeout is an error here, because it has ended the group.
gaspi_return_t ofg_result(offramp_code code);
// Converts a one-sided call's code. A timeout gives GASPI_TIMEOUT, because the call can be repeated.
gaspi_return_t ofg_timed_result(offramp_code code);

// clock.c. A deadline is in microseconds of the monotonic clock, or OFFRAMP_FOREVER.
int64_t ofg_deadline(gaspi_timeout_t timeout);
int64_t ofg_us_left(int64_t deadline);
int64_t ofg_timeout_ms(gaspi_timeout_t timeout);
// False if the deadline passed first.
bool ofg_lock_by(pthread_mutex_t* mutex, int64_t deadline);
// Clears `request` unless it returns GASPI_TIMEOUT. `result` may be NULL.
gaspi_return_t ofg_finish_by(offramp_request** request, int64_t deadline, offramp_result* result);

// statistics.c
typedef enum { WRITES, WRITTEN_BYTES, READS, READ_BYTES, NOTIFICATIONS, COUNTERS } ofg_counter;
void ofg_count(ofg_counter counter, uint64_t amount);

// segments.c
// Checks that the bytes lie in a segment of this rank.
gaspi_return_t ofg_find_local(gaspi_segment_id_t id, gaspi_offset_t offset, gaspi_size_t size, offramp_local* local);
void ofg_forget_segments(void);

// binding.c. Gives the address under which the agent shares the program's memory. Calls must not overlap.
gaspi_return_t ofg_bind(char* memory, size_t bytes, void** shared);
void ofg_unbind(const void* shared);

// queues.c
void ofg_make_queues(void);
gaspi_return_t ofg_check_queue(gaspi_queue_id_t queue);

// passive.c. Stops the sends from that segment that have timed out and that no thread is waiting for.
#define OFG_EVERY_SEGMENT (-1)
void ofg_purge_passive(int segment);

// mpi.c. If the program has called MPI_Init, fills in `options` from MPI, and `options` then points into `rendezvous`.
// Every rank must call it. A rank that could not connect passes a NULL client.
gaspi_return_t ofg_ask_mpi(offramp_client* client, offramp_join_options* options, char rendezvous[static 256]);
