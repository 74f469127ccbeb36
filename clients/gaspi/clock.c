// Timers, and waits with a deadline.
#include <sys/param.h>
#include <time.h>

#include "internal.h"

#define NS_PER_SECOND 1000000000

static int64_t now_ns(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (int64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

// A gaspi_time_t is a float, so it counts from the program's start to keep its precision.
static int64_t loaded_ns;
__attribute__((constructor)) static void start_clock(void) { loaded_ns = now_ns(CLOCK_MONOTONIC); }

PROCEDURE(time_get)(gaspi_time_t* ms) { RETURN_VALUE(ms, (now_ns(CLOCK_MONOTONIC) - loaded_ns) / 1e6); }
PROCEDURE(time_ticks)(gaspi_time_t* resolution_ms) { RETURN_VALUE(resolution_ms, 1e-6f); }
PROCEDURE(time_cycles)(gaspi_cycles_t* ticks) { RETURN_VALUE(ticks, now_ns(CLOCK_MONOTONIC)); }
PROCEDURE(cpu_frequency)(float* mhz) { RETURN_VALUE(mhz, NS_PER_SECOND / 1e6f); }

int64_t ofg_timeout_ms(gaspi_timeout_t timeout) { return timeout >= INT32_MAX ? OFFRAMP_FOREVER : (int64_t)timeout; }

int64_t ofg_deadline(gaspi_timeout_t timeout) {
  const int64_t ms = ofg_timeout_ms(timeout);
  return ms == OFFRAMP_FOREVER ? ms : now_ns(CLOCK_MONOTONIC) / 1000 + ms * 1000;
}

int64_t ofg_us_left(int64_t deadline) {
  if (deadline == OFFRAMP_FOREVER) return deadline;
  const int64_t left = deadline - now_ns(CLOCK_MONOTONIC) / 1000;
  return MAX(left, 0);
}

bool ofg_lock_by(pthread_mutex_t* mutex, int64_t deadline) {
  if (deadline == OFFRAMP_FOREVER) return pthread_mutex_lock(mutex) == 0;
  const int64_t end = now_ns(CLOCK_REALTIME) + ofg_us_left(deadline) * 1000;
  return pthread_mutex_timedlock(mutex, &(struct timespec){end / NS_PER_SECOND, end % NS_PER_SECOND}) == 0;
}

gaspi_return_t ofg_finish_by(offramp_request** request, int64_t deadline, offramp_result* result) {
  const offramp_code code = offramp_wait(*request, ofg_us_left(deadline), result);
  if (code == OFFRAMP_PENDING) return GASPI_TIMEOUT;
  *request = NULL;
  return ofg_result(code);
}
