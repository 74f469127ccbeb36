// Works out which bytes of the caller's memory a call reads and writes, from the traits in
// common/calls/collectives.toml.
#pragma once

#include "../handles.h"

bool ofr_is_collective(offramp_collective collective);
// Whether the call uses `root`, either as its root or as the peer of a send or a receive.
bool ofr_names_rank(const offramp_call* call);
offramp_code ofr_read_buffers(const offramp_call* call, const offramp_group* group, call_buffers* buffers);
// Records the bytes that the request uses. Pending calls run in any order, so this fails if another call uses the same
// bytes and either call writes them.
offramp_code ofr_track_access(offramp_request* request);
// Does nothing if the request is not tracked.
void ofr_untrack_access(offramp_request* request);
