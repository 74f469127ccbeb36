// A group's handle, and what it tells of its ranks.
#pragma once

#include "../handles.h"

// Takes the members from `joined`. NULL if there is no memory.
offramp_group* ofr_new_group(offramp_client* client, uint32_t id, offramp_v1_Joined* joined);
// Frees it once it has no holder.
void ofr_drop_group(offramp_group* group);
