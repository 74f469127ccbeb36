// Waiting, with no thread of our own: one waiter sleeps on the lanes and reads for all, and the rest sleep on it.
#pragma once

#include "../handles.h"

// Returns whether it is done. Like the next, it lets go of the lock while it sleeps.
bool ofr_sleep_until(offramp_client* client, bool (*done)(const void*), const void* subject, int64_t timeout_us);
// Until it has ended.
void ofr_sleep_for(offramp_request* request);
// Asks the agent, and waits for the answer. The caller frees the request.
offramp_code ofr_exchange(offramp_request* request, offramp_v1_SessionRequest* message);
// For a function that has sent something: with no thread, nothing would send the rest while the caller computes. This
// is also what bounds the unsent bytes.
void ofr_flush_and_unlock(offramp_client* client);
