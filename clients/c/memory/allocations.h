// The caller's allocations, and the memory that it has registered.
#pragma once

#include "../handles.h"

// The one that has all those bytes, unless it has been fenced; else NULL.
segment* ofr_find_allocation(const offramp_client* client, const void* memory, size_t bytes);
// It may let go of the lock. `one_sided`: as offramp_allocate_shared.
offramp_code ofr_allocate(offramp_client* client, size_t bytes, bool one_sided, segment** made);
// For one of its `users`. That may free it.
void ofr_end_use(offramp_client* client, segment* allocation);
