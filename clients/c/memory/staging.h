// Staging segments hold copies of buffers that the engine cannot reach. They are kept for later calls, because faulting
// in new pages costs more than the copy.
#pragma once

#include "../handles.h"

// `shared` asks for a segment that the agent maps too. On failure, returns NULL and sets this thread's error.
segment* ofr_take_staging(offramp_client* client, size_t bytes, bool shared);
void ofr_return_staging(offramp_client* client, segment* staging, bool failed);
void ofr_drop_idle(offramp_client* client);
// Tells the agent to free its side of the segment, if the segment is shared.
void ofr_unshare(offramp_client* client, segment* segment);
