#pragma once

#include "../offramp.h"

// Makes this thread read variables from a NULL-terminated list of NAME=VALUE entries. NULL restores the process's
// environment.
void ofr_use_environment(const char* const* environment);

bool ofr_is_launched(void);
// Either may be NULL.
offramp_code ofr_read_rank(int32_t* rank, int32_t* size);
offramp_code ofr_read_job(const char* rendezvous, char* job, size_t room);
void ofr_read_rendezvous(char* rendezvous, size_t room);
