// Copies that stand in for a caller's buffers. They are kept for the next call, as faulting in new pages costs more
// than the copy.
#pragma once

#include "../handles.h"

// `shared`: with the agent. Returns NULL, with this thread's error set, if it cannot.
segment* ofr_take_staging(offramp_client* client, size_t bytes, bool shared);
void ofr_return_staging(offramp_client* client, segment* staging, bool failed);
void ofr_drop_idle(offramp_client* client);
// Frees a segment at the agent, if it is there.
void ofr_give_back(offramp_client* client, segment* segment);
