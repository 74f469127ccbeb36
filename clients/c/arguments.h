// Argument checks that several functions share. The agent ends the session if it cannot decode a message, so bad
// arguments must be caught before they are sent.
#pragma once

#include "session/protocol.h"

offramp_code ofr_read_struct(void* ours, size_t our_bytes, const void* theirs, size_t their_bytes);
offramp_code ofr_read_timeout(int64_t timeout_ms, uint64_t* read);
span ofr_text(const char* text);
span ofr_short_text(const char* text);
