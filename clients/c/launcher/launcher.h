#pragma once

#include "../offramp.h"

// Has this thread read those NAME=VALUE entries, which end with NULL, in place of the process's. NULL undoes it.
void ofr_use_environment(const char* const* environment);

bool ofr_is_launched(void);
// Either may be NULL.
offramp_code ofr_read_rank(int32_t* rank, int32_t* size);
offramp_code ofr_read_job(const char* rendezvous, char* job, size_t room);
void ofr_read_rendezvous(char* rendezvous, size_t room);
