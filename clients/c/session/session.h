// Reads a client's lanes, and ends its session.
#pragma once

#include <sys/epoll.h>

#include "../handles.h"

// Handles what has arrived on the lanes that those events name, and pings an agent that is quiet. It never sleeps.
void ofr_handle(offramp_client* client, const struct epoll_event* events, int count);
// Fences every channel, and fails all that is pending. In a forked child, the lane must have been closed.
void ofr_end(offramp_client* client, offramp_code code, const char* message);
// Whether the sockets have taken all that was sent.
bool ofr_is_flushed(const offramp_client* client);
