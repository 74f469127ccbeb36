// Allocates requests, sends them and matches responses to them.
#pragma once

#include "../handles.h"

int64_t ofr_now_us(void);

// Requests and their ids are reused. Once the session has ended, returns NULL and sets this thread's error.
offramp_request* ofr_new_request(offramp_client* client, offramp_group* group);
void ofr_free_request(offramp_request* request);

// Marks the request as pending, and returns the lane to send it on: the channel's, or the agent's if `channel` is NULL.
// If the session has ended, fails the request and returns NULL.
lane* ofr_await(offramp_request* request, channel* channel);
// Marks the request as pending, and sends the message.
void ofr_ask(offramp_request* request, channel* channel, offramp_v1_SessionRequest* message);
// Sends a message and ignores its response. `descriptor` may be -1.
void ofr_tell(offramp_client* client, channel* channel, offramp_v1_SessionRequest* message, int descriptor);

// Hands a response from that channel to its request.
void ofr_answer(offramp_client* client, const channel* channel, offramp_v1_SessionResponse* response, span encoded);
// Finishes a pending request. `unfenced` means that a DPU may still access its segments.
void ofr_retire(offramp_request* request, bool unfenced);
