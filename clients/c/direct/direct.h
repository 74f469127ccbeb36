// How a rank becomes direct, and what happens when its channel is lost.
//
// The agent admits the rank, and passes it a socket to the DPU. The transport connects, and a ping on that socket has
// the DPU prove that it can reach this process. Only then does the join end.
#pragma once

#include "../handles.h"

// For a join whose result has its group. As `answered` in handles.h. `lane` is 0, unless it has been admitted already.
bool ofr_admit(offramp_request* join, uint32_t lane);
// Passes the channel's transport a record, or NULL, as `advance` in transport.h. A failure breaks its lane.
void ofr_advance(offramp_client* client, channel* channel, const record* record);
// For one whose lane has broken. It is closed, and its requests go to the agent.
void ofr_lose_channel(offramp_client* client, channel* channel);
