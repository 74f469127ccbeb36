// Copies between any memory and a DPU, through a staging segment.
#pragma once

#include "state.h"

// Has the DPU move that part of the staging, which holds the bytes from `position` on, and waits for it.
typedef offramp_code (*part_mover)(void* subject, offramp_v1_Extent part, uint64_t position);

// It lets go of the lock while it copies. `written`: the bytes come into `memory`.
offramp_code ofr_copy_through(offramp_client* client, extent memory, bool written, part_mover move, void* subject);
