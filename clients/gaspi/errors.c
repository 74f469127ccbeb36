// Error messages, and printing.
#include <stdarg.h>
#include <stdio.h>

#include "internal.h"

// A program that ignores its errors would otherwise fill its log.
#define MOST_PRINTED 10

// fortran.c promises that each fits in 64 bytes.
static const char* const MESSAGES[] = {
    [GASPI_SUCCESS] = "success",
    [GASPI_TIMEOUT] = "timed out; call again to go on",
    [GASPI_ERR_CONFIG] = "a limit in the configuration is 0",
    [GASPI_ERR_NOINIT] = "call gaspi_proc_init first",
    [GASPI_ERR_INITED] = "gaspi_proc_init has been called already",
    [GASPI_ERR_NULLPTR] = "a pointer is NULL",
    [GASPI_ERR_INV_SEGSIZE] = "a segment's size must not be 0",
    [GASPI_ERR_INV_SEG] = "there is no such segment, or its id is taken",
    [GASPI_ERR_INV_GROUP] = "there is no such group, or it is in the wrong state",
    [GASPI_ERR_INV_RANK] = "there is no such rank, or it is in the group already",
    [GASPI_ERR_INV_QUEUE] = "there is no such queue, or none is left to create",
    [GASPI_ERR_INV_LOC_OFF] = "the bytes lie outside the local segment",
    [GASPI_ERR_INV_COMMSIZE] = "the size is above the configured maximum",
    [GASPI_ERR_INV_NOTIF_VAL] = "a notification's value must not be 0",
    [GASPI_ERR_INV_NOTIF_ID] = "a notification's id must be below gaspi_notification_num",
    [GASPI_ERR_INV_NUM] = "a count, an operation, a type or a counter is out of range",
    [GASPI_ERR_INV_SIZE] = "the buffer is larger than gaspi_allreduce_buf_size",
    [GASPI_ERR_MANY_SEG] = "there are gaspi_segment_max segments already",
    [GASPI_ERR_MANY_GRP] = "there are gaspi_group_max groups already",
    [GASPI_QUEUE_FULL] = "the queue is full; wait on it and post again",
    [GASPI_ERR_UNALIGN_OFF] = "an atomic's offset must be a multiple of 8",
    [GASPI_ERR_ACTIVE_COLL] = "another collective of the group has not finished",
    [GASPI_ERR_MEMALLOC] = "this process is out of memory",
};

gaspi_string_t gaspi_error_str(gaspi_return_t code) {
  if (code == GASPI_ERROR) return "the operation failed; standard error has the cause";
  const bool known = (size_t)code < sizeof MESSAGES / sizeof *MESSAGES && MESSAGES[code];
  return (char*)(known ? MESSAGES[code] : "an unknown error code");
}

PROCEDURE(print_error)(gaspi_return_t code, gaspi_string_t* message) {
  REQUIRE(message, GASPI_ERR_NULLPTR);
  return (*message = strdup(gaspi_error_str(code))) ? GASPI_SUCCESS : GASPI_ERR_MEMALLOC;
}

gaspi_return_t ofg_fail(const char* format, ...) {
  static atomic_ulong failures;
  if (failures++ >= MOST_PRINTED) return GASPI_ERROR;
  char who[32] = "", cause[1024];
  if (ofg_running) snprintf(who, sizeof who, " rank %d", offramp_rank(ofg_world));
  va_list values;
  va_start(values, format);
  vsnprintf(cause, sizeof cause, format, values);
  va_end(values);
  fprintf(stderr, "offramp: GASPI%s: %s\n", who, cause);
  return GASPI_ERROR;
}

gaspi_return_t ofg_result(offramp_code code) {
  return code ? ofg_fail("%s: %s", offramp_code_name(code), offramp_error_message()) : GASPI_SUCCESS;
}

gaspi_return_t ofg_timed_result(offramp_code code) {
  return code == OFFRAMP_TIMED_OUT ? GASPI_TIMEOUT : ofg_result(code);
}

#define PRINT(format)       \
  va_list values;           \
  va_start(values, format); \
  vprintf(format, values);  \
  va_end(values);           \
  fflush(stdout)

void gaspi_printf(const char* format, ...) { PRINT(format); }
void gaspi_printf_to(UNUSED gaspi_rank_t rank, const char* format, ...) { PRINT(format); }
