// How each buffer of a call reaches the engine. A direct rank names a large one by its address. Any other rank names
// a segment, which is a copy unless the buffer is an allocation. A small buffer travels inside the messages.
#pragma once

#include "../handles.h"

// Fills in its operand, but for the bytes of one that travels inline. `channel` is NULL for a rank that is not direct.
offramp_code ofr_carry(offramp_client* client, channel* channel, carrier* carrier, bool written);
// The segment in which the agent sees it, if it does.
segment* ofr_shared_segment(const carrier* carrier);
void ofr_release(offramp_client* client, carrier* carrier, bool failed);
