// Binding a buffer chooses how the engine will reach it. A direct rank passes the address of a large buffer. Any other
// rank passes a range of a shared segment: the buffer's own allocation, or else a staging copy. A small buffer travels
// inline, inside the request and the response.
#pragma once

#include "../handles.h"

// Fills in the binding's operand. The caller adds the data of an inline input. `channel` is NULL unless the rank is
// direct.
offramp_code ofr_bind(offramp_client* client, channel* channel, binding* binding, bool written);
// Returns the segment through which the agent sees the buffer, or NULL.
segment* ofr_shared_segment(const binding* binding);
void ofr_unbind(offramp_client* client, binding* binding, bool failed);
