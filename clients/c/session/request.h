// Requests, from when they are made until they have ended.
#pragma once

#include "../handles.h"

int64_t ofr_now_us(void);

// Requests are reused, ids and all. Returns NULL, with this thread's error set, once the session is over.
offramp_request* ofr_new_request(offramp_client* client, offramp_group* group);
void ofr_free_request(offramp_request* request);

// Makes it pending, and returns the lane to send it on: the channel's, or the agent's if that is NULL. If the session
// is over, it ends at once, and there is none.
lane* ofr_await(offramp_request* request, channel* channel);
// The same, and sends it.
void ofr_ask(offramp_request* request, channel* channel, offramp_v1_SessionRequest* message);
// For a request whose answer changes nothing. `descriptor` may be -1.
void ofr_tell(offramp_client* client, channel* channel, offramp_v1_SessionRequest* message, int descriptor);

// Hands a response from that channel to its request.
void ofr_answer(offramp_client* client, const channel* channel, offramp_v1_SessionResponse* response, span encoded);
// Ends a pending request with what it holds. `unfenced`: a DPU may yet reach its segments.
void ofr_retire(offramp_request* request, bool unfenced);
