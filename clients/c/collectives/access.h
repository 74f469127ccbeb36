// Which bytes of the caller's memory a call touches, by the table of buffers in docs/clients/api.md.
#pragma once

#include "../handles.h"

offramp_code ofr_read_cargo(const offramp_call* call, const offramp_group* group, cargo* cargo);
// Calls in flight run in no particular order, so this fails if another has the same bytes and either writes them.
offramp_code ofr_claim(offramp_request* request);
// Does nothing if it has none.
void ofr_end_claim(offramp_request* request);
