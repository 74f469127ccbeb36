// A client's life, forks included.
#pragma once

#include "../handles.h"

// Forks leave it alone. Returns NULL, with this thread's error set, if it cannot.
offramp_client* ofr_new_client(const char* socket);
offramp_code ofr_dial(offramp_client* client);
// Both are for one whose session has ended.
void ofr_close_descriptors(offramp_client* client);
void ofr_free_client(offramp_client* client);
