// What an event loop needs beyond offramp.h. It is private: the TypeScript client's addon is built with these sources.
//
// An embedded client belongs to one thread. It never waits for a response, and waits only briefly for a full socket. It
// has no fork handlers, so a child must exec. A function that returns NULL or an error code sets this thread's error.
#pragma once

#include "offramp.h"

// Connects without waiting for the agent. Send a ping first to learn whether the agent is there.
offramp_client* ofr_embed(const char* socket);
// Fences the DPU, fails pending requests and closes every descriptor. Only the first call's reason is kept.
void ofr_end_embedded(offramp_client* client, offramp_code code, const char* message);
// Call this after ofr_end_embedded, once every request is collected and every staging segment is released.
void ofr_free_embedded(offramp_client* client);
// Returns the error that ended the session, or OFFRAMP_OK.
offramp_code ofr_check_session(const offramp_client* client);
// How long offramp_progress may be put off while the descriptor is not readable.
int ofr_idle_ms(const offramp_client* client);

// Returns an unused number for a group or a segment.
uint32_t ofr_next_number(offramp_client* client);
// Returns NULL, and sets no error, if the rank is not in that group.
offramp_group* ofr_find_group(const offramp_client* client, uint32_t number);

// Sends the agent an encoded SessionRequest that has no id. The library numbers a split, and keeps track of the groups
// that are made and left. Calls go through offramp_start instead.
offramp_request* ofr_forward(offramp_client* client, const void* encoded, size_t bytes);

typedef struct {
  offramp_request* request;  // Already freed, so use it only as a key.
  offramp_code code;
  bool unfenced;  // A forwarded request failed, and a DPU may still access the client's segments.
  // The encoded SessionResponse of a forwarded request, or the name of a call's algorithm. The caller frees it.
  char* text;
  size_t text_bytes;
  int descriptor;  // The descriptor from an Open, which the caller closes. Otherwise -1.
  // Set for calls only.
  offramp_result result;
  size_t result_offset, result_bytes;
} ofr_outcome;

// Replaces offramp_wait. Takes the oldest finished request, or returns false if there is none.
bool ofr_collect(offramp_client* client, ofr_outcome* outcome);

// Memory that is shared with the agent.
typedef struct ofr_segment ofr_segment;

typedef struct {
  uint32_t number;
  char* address;
  size_t bytes;
  offramp_code fenced;  // The error that caused a fence, or OFFRAMP_OK.
} ofr_segment_state;

// Lets calls use a segment that the caller has mapped. The mapping must last until ofr_disown_segment.
ofr_segment* ofr_adopt_segment(offramp_client* client, uint32_t number, void* address, size_t bytes);
// Returns false while the segment is in use. The caller must still free an unfenced segment at the agent.
bool ofr_disown_segment(offramp_client* client, ofr_segment* adopted);
// Both take a reference, which ofr_release_segment drops.
void ofr_use_segment(ofr_segment* adopted);
ofr_segment* ofr_stage(offramp_client* client, size_t bytes);
void ofr_release_segment(offramp_client* client, ofr_segment* segment, bool failed);
// Fences a segment that is in use. Returns false if there is no memory for the private copy.
bool ofr_fence_segment(ofr_segment* segment, offramp_code why);
ofr_segment_state ofr_state_of(const ofr_segment* segment);
// Frees the staging that is kept for later calls. Returns whether there was any.
bool ofr_trim_staging(offramp_client* client);
