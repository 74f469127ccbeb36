// One collective, send or receive, from its start until its result is in the caller's memory.
#pragma once

#include "../handles.h"

// A collective that this rank cannot make still takes its turn, so that it fails on all, with this thread's error.
offramp_code ofr_refuse(offramp_group* group, int collective, offramp_code code);
// Does nothing to a request that is no call.
void ofr_release_cargo(offramp_request* request, bool failed);
