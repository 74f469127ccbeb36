// Making groups, and ending them.
#pragma once

#include "../handles.h"

// Makes it a request for the group of that number, which its result will hold.
void ofr_expect_group(offramp_request* request, uint32_t number);
// For an abort or a leave. A later call must fail, and could overtake it on a direct lane.
static inline void keep_in_order(offramp_group* group) { group->channel = NULL; }
void ofr_leave(offramp_group* group);
