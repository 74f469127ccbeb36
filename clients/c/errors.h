// This thread's last error, and failures that are kept for later.
#pragma once

#include "session/protocol.h"

typedef struct {
  offramp_code code;
  char* message;
  uint32_t* ranks;
  size_t rank_count;
  bool refused;
} failure;

// These three set this thread's error.
__attribute__((format(printf, 2, 3))) offramp_code ofr_fail(offramp_code code, const char* format, ...);
offramp_code ofr_report(const failure* failure);
void ofr_blame(int32_t rank);
#define ofr_invalid(...) ofr_fail(OFFRAMP_INVALID_ARGUMENT, __VA_ARGS__)
#define ofr_no_memory() ofr_fail(OFFRAMP_RESOURCE_EXHAUSTED, "this process is out of memory")

// Mute errors around work whose failures are not returned to the caller, so that the caller's last error is kept.
void ofr_mute_errors(bool mute);
// Returns the code of this thread's error, for use after a function has returned NULL.
offramp_code ofr_last_code(void);

// Both overwrite the previous contents of `failure`.
void ofr_set_failure(failure* failure, offramp_code code, const char* message);
void ofr_take_failure(failure* failure, offramp_v1_Failure* from);
void ofr_clear_failure(failure* failure);
