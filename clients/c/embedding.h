// What an event loop needs beyond offramp.h. It is private: the TypeScript client's addon is built with these sources.
//
// An embedded client belongs to one thread. It waits for no answer, and for a full socket only briefly. Forks leave it
// alone, so a child must exec. A function that returns NULL or a code sets this thread's error.
#pragma once

#include "offramp.h"

// The agent has not answered yet, so ask it something first.
offramp_client* ofr_embed(const char* socket);
// The fence. It fails what is pending, and closes every descriptor. Only the first reason counts.
void ofr_end_embedded(offramp_client* client, offramp_code code, const char* message);
// After that, once every request has been collected and every staging segment released.
void ofr_free_embedded(offramp_client* client);
// Why the session is over, if it is.
offramp_code ofr_check_session(const offramp_client* client);
// How long offramp_progress may be put off while the descriptor is not readable.
int ofr_idle_ms(const offramp_client* client);

// For a new group or segment.
uint32_t ofr_next_number(offramp_client* client);
// NULL, with no error, unless the rank is in such a group.
offramp_group* ofr_find_group(const offramp_client* client, uint32_t number);

// Sends the agent an encoded SessionRequest that has no id. The library numbers a split, and keeps track of the groups
// that are made and left. Calls go through offramp_start instead.
offramp_request* ofr_forward(offramp_client* client, const void* encoded, size_t bytes);

typedef struct {
  offramp_request* request;  // Only to tell which it was: it has been freed.
  offramp_code code;
  bool unfenced;  // Of one that was forwarded: a DPU may yet reach the client's segments.
  // The encoded SessionResponse to one that was forwarded, or a call's algorithm. The caller frees it.
  char* text;
  size_t text_bytes;
  int descriptor;  // Answers an Open, and is the caller's to close. Else -1.
  // Of a call.
  offramp_result result;
  size_t result_offset, result_bytes;
} ofr_outcome;

// In place of offramp_wait: takes the request that finished first. False if none has.
bool ofr_collect(offramp_client* client, ofr_outcome* outcome);

// Memory that is shared with the agent.
typedef struct ofr_segment ofr_segment;

typedef struct {
  uint32_t number;
  char* address;
  size_t bytes;
  offramp_code withdrawn;  // Why, if it has been.
} ofr_segment_state;

// Has calls use a segment that the caller has mapped, and keeps mapped until it has disowned it.
ofr_segment* ofr_adopt_segment(offramp_client* client, uint32_t number, void* address, size_t bytes);
// False while it is in use. Unless it has been withdrawn, the caller must still free it at the agent.
bool ofr_disown_segment(offramp_client* client, ofr_segment* adopted);
// Both begin a use, which ofr_release_segment ends.
void ofr_use_segment(ofr_segment* adopted);
ofr_segment* ofr_stage(offramp_client* client, size_t bytes);
void ofr_release_segment(offramp_client* client, ofr_segment* segment, bool failed);
// Puts one that is in use out of a DPU's reach. False if there is no memory for that.
bool ofr_withdraw_segment(ofr_segment* segment, offramp_code why);
ofr_segment_state ofr_state_of(const ofr_segment* segment);
// Frees the staging that is kept for later calls. Returns whether there was any.
bool ofr_trim_staging(offramp_client* client);
