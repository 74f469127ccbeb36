// Joining, splitting, shrinking, aborting and leaving groups.
#pragma once

#include "../handles.h"

// Sets up the request so that its result holds the new group with this number.
void ofr_expect_group(offramp_request* request, uint32_t number);
// Aborts and leaves go through the agent. Later calls must take the same path, because a direct call could overtake
// them and succeed.
static inline void route_through_agent(offramp_group* group) { group->channel = NULL; }
void ofr_leave(offramp_group* group);
