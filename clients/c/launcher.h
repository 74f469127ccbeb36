#pragma once

#include "offramp.h"

offramp_code ofr_read_rank(int32_t* rank, int32_t* size);
offramp_code ofr_read_job(const char* rendezvous, char* job, size_t room);
void ofr_read_rendezvous(char* rendezvous, size_t room);
