// The library has no thread. One waiter sleeps in epoll and reads responses for all, while the others sleep on a
// condition variable.
#pragma once

#include "../handles.h"

// Returns whether `done` became true in time. The lock is released while it sleeps.
bool ofr_sleep_until(offramp_client* client, bool (*done)(const void*), const void* context, int64_t timeout_us);
// Sleeps until the request has finished, with the lock released.
void ofr_sleep_for(offramp_request* request);
// Asks the agent, and waits for the answer. The caller frees the request.
offramp_code ofr_exchange(offramp_request* request, offramp_v1_SessionRequest* message);
// Every public function that sends ends with this, because no thread would send queued bytes while the caller computes.
// Flushing also bounds the queue.
void ofr_flush_and_unlock(offramp_client* client);
