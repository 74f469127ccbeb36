// The caller's allocations, and the memory that it has registered.
#pragma once

#include "../handles.h"

// Returns the unfenced allocation that holds all of these bytes, or NULL.
segment* ofr_find_allocation(const offramp_client* client, const void* memory, size_t bytes);
// May release the lock. With `one_sided`, it allocates as offramp_allocate_shared does.
offramp_code ofr_allocate(offramp_client* client, size_t bytes, bool one_sided, segment** made);
// Drops one of the allocation's `users`, which may free it.
void ofr_end_use(offramp_client* client, segment* allocation);
