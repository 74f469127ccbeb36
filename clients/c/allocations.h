// The caller's allocations, and the memory that it has registered.
#pragma once

#include "handles.h"

// The one that has all those bytes, unless it has been fenced; else NULL.
segment* ofr_find_allocation(const offramp_client* client, const void* memory, size_t bytes);
