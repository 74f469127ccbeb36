// Which bytes of the caller's memory a call touches, by common/calls/collectives.toml.
#pragma once

#include "../handles.h"

bool ofr_is_collective(offramp_collective collective);
// Whether the call's `root` is a rank: its root, or the other rank of a send or a receive.
bool ofr_names_rank(const offramp_call* call);
offramp_code ofr_read_cargo(const offramp_call* call, const offramp_group* group, cargo* cargo);
// Calls in flight run in no particular order, so this fails if another has the same bytes and either writes them.
offramp_code ofr_claim(offramp_request* request);
// Does nothing if it has none.
void ofr_end_claim(offramp_request* request);
