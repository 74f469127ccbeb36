// One collective, send or receive, from its start until its result is in the caller's memory.
#pragma once

#include "../handles.h"

// Reports that this rank cannot start a collective. The refusal takes a sequence number, so the collective fails on
// every rank with this thread's error.
offramp_code ofr_refuse(offramp_group* group, int collective, offramp_code code);
// Does nothing if the request has no buffers.
void ofr_release_buffers(offramp_request* request, bool failed);
