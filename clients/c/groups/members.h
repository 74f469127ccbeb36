// Group handles, and queries about a group's ranks.
#pragma once

#include "../handles.h"

// Takes the members from `joined`. NULL if there is no memory.
offramp_group* ofr_new_group(offramp_client* client, uint32_t id, offramp_v1_Joined* joined);
// Drops a reference, and frees the group with the last one.
void ofr_drop_group(offramp_group* group);
