// Connecting, closing and fork handling.
#pragma once

#include "../handles.h"

// The fork handlers do not know this client. On failure, returns NULL and sets this thread's error.
offramp_client* ofr_new_client(const char* socket);
offramp_code ofr_dial(offramp_client* client);
// Call these only after the session has ended.
void ofr_close_descriptors(offramp_client* client);
void ofr_free_client(offramp_client* client);
