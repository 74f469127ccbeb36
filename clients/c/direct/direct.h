// How a rank becomes direct, and what happens when its channel is lost.
//
// 1. After a join, the library asks the host's agent to admit the rank. The agent tells the DPU the rank's user,
//    process and limits.
// 2. The DPU dials the host with a one-time token, and the agent passes that socket to this process. This direct lane
//    serves all of the process's groups on that DPU.
// 3. The transport connects, and a ping on the lane makes the DPU prove that it can reach this process's memory. Only
//    then does the join end.
//
// The agent still watches the process and the DPU, and hangs up the lane when either is lost. The library then destroys
// its keys before it reports the failure, so a frozen DPU that resumes can touch nothing.
#pragma once

#include "../handles.h"

// Tries to make the rank of a successful join direct. Returns whether the join is finished, like `answered` in
// handles.h. `lane` is 0 unless the agent has already admitted the rank.
bool ofr_admit(offramp_request* join, uint32_t lane);
// Calls the transport's `advance` with a record or NULL; see transport.h. A failure breaks the channel's lane.
void ofr_advance(offramp_client* client, channel* channel, const record* record);
// Closes a channel whose lane has broken. The agent then answers its pending requests.
void ofr_lose_channel(offramp_client* client, channel* channel);
