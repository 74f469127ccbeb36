// Copies between any memory and a DPU, through a staging segment.
#pragma once

#include "state.h"

// Has the DPU read or write `part` of the staging segment, and waits. `position` is the part's offset in the whole
// copy.
typedef offramp_code (*move_function)(void* context, offramp_v1_Extent part, uint64_t position);

// Releases the lock while it copies. If `written` is true, the copy goes into `memory`.
offramp_code ofr_staged_copy(offramp_client* client, extent memory, bool written, move_function move, void* context);
