#include "errors.h"

#include <stdarg.h>
#include <stdio.h>

typedef struct {
  offramp_code code;
  char message[4 * MAX_TEXT_BYTES];
} error;

static _Thread_local error returned, muted;
static _Thread_local bool is_muted;
// Details of the `returned` error.
static _Thread_local struct {
  uint32_t ranks[MAX_RANKS];
  size_t rank_count;
  bool refused;
} last;

static error* current(void) { return is_muted ? &muted : &returned; }

void ofr_mute_errors(bool mute) { is_muted = mute; }

const char* offramp_error_message(void) { return current()->message; }

const uint32_t* offramp_error_ranks(size_t* count) {
  *count = last.rank_count;
  return last.ranks;
}

offramp_code ofr_last_code(void) { return current()->code; }

bool offramp_error_is_refusal(void) { return last.refused; }

const char* offramp_code_name(offramp_code code) {
#define NAME(name)     \
  case OFFRAMP_##name: \
    return #name
  switch (code) {
    NAME(PENDING);
    NAME(OK);
    NAME(MISMATCH);
    NAME(PEER_LOST);
    NAME(TIMED_OUT);
    NAME(INVALID_ARGUMENT);
    NAME(RESOURCE_EXHAUSTED);
    NAME(PERMISSION_DENIED);
    NAME(UNAVAILABLE);
    NAME(FAILED_PRECONDITION);
    NAME(NOT_FOUND);
    NAME(CANCELLED);
    NAME(ABORTED);
    NAME(INTERNAL);
  }
  return "UNKNOWN";
}

offramp_code ofr_fail(offramp_code code, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(current()->message, sizeof returned.message, format, arguments);
  va_end(arguments);
  if (!is_muted) last.rank_count = last.refused = 0;
  return current()->code = code;
}

offramp_code ofr_report(const failure* failure) {
  if (!failure->code) return OFFRAMP_OK;
  ofr_fail(failure->code, "%s", failure->message ? failure->message : offramp_code_name(failure->code));
  if (is_muted) return failure->code;
  last.refused = failure->refused;
  last.rank_count = failure->rank_count < MAX_RANKS ? failure->rank_count : MAX_RANKS;
  if (last.rank_count > 0) memcpy(last.ranks, failure->ranks, last.rank_count * sizeof *last.ranks);
  return failure->code;
}

void ofr_blame(int32_t rank) {
  last.ranks[0] = rank;
  last.rank_count = 1;
  last.refused = true;
}

void ofr_set_failure(failure* into, offramp_code code, const char* message) {
  ofr_clear_failure(into);
  *into = (failure){.code = code, .message = message ? strdup(message) : NULL};
}

void ofr_take_failure(failure* into, offramp_v1_Failure* from) {
  // A newer agent may know codes that we do not.
  const int code = from->code;
  ofr_clear_failure(into);
  *into = (failure){code > OFFRAMP_OK && code < OFFRAMP_INTERNAL ? code : OFFRAMP_INTERNAL,
                    from->message.size > 0 ? strndup(from->message.data, from->message.size) : NULL, from->ranks,
                    from->ranks_count, from->refused};
  from->ranks = NULL;
  from->ranks_count = 0;
}

void ofr_clear_failure(failure* failure) {
  free(failure->message);
  free(failure->ranks);
  memset(failure, 0, sizeof *failure);
}
