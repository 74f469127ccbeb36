// A group's one-sided state, and the way of its requests to the agent. A direct rank's take that way too.
#pragma once

#include "../handles.h"
#include "offramp/v1/one_sided.pb.h"

// A segment of this rank, as the library knows it.
typedef struct {
  // Only the last two can be found by their number.
  enum { UNUSED, ADDING, DELETING, CREATING, MADE } stage;
  uint32_t id;
  uint64_t serial;
  offramp_segment_info info;
  segment* allocation;  // NULL if it is on the DPU.
  bool owns_allocation;
} own_segment;

typedef struct {
  // Both count entries from the first post on. The agent keeps the same list, and frees an entry no later.
  uint64_t posted, freed;
  // What each entry names by its address.
  segment* allocations[OFFRAMP_QUEUE_ENTRIES];
  // The agent's first refusal of a post, which the checks here should have forestalled, and the ends of the refused
  // posts.
  failure refusal;
  uint64_t first_refused, last_refused;
} post_queue;

struct one_sided {
  uint64_t last_serial;
  own_segment segments[OFFRAMP_MAX_SEGMENTS];
  post_queue queues[OFFRAMP_QUEUES];
};

#define OP(kind, ...) (&(offramp_v1_OneSided){.which_op = offramp_v1_OneSided_##kind##_tag, .op.kind = {__VA_ARGS__}})

// Each public function starts with this, which takes the lock, and ends with ofr_conclude even if this fails.
offramp_code ofr_enter(offramp_group* group);
// `started` is NULL, or the request that the function has made. That goes to `request`, or is waited for.
offramp_code ofr_conclude(offramp_group* group, offramp_code code, offramp_request* started, offramp_request** request);

// Check again after the lock has been let go.
offramp_code ofr_check_member(const offramp_group* group);

typedef bool (*answer_hook)(offramp_request*, offramp_v1_SessionResponse*);

// Sends it as a new request. No answer is read until the caller lets go of the lock. `answered` may be NULL.
offramp_code ofr_start_op(offramp_group* group, offramp_v1_OneSided* op, answer_hook answered, offramp_request** made);
// For an `answered` hook that asks something more.
void ofr_ask_op(offramp_request* request, offramp_v1_OneSided* op);
// Waits for it, with the lock let go, and frees it. `values`, which may be NULL, gets what its hook found.
offramp_code ofr_finish_op(offramp_request* request, uint64_t values[2]);
// Starts it and finishes it.
offramp_code ofr_run_op(offramp_group* group, offramp_v1_OneSided* op, answer_hook answered, uint64_t values[2]);
// Zeros if the request has failed.
offramp_v1_OneSidedResult ofr_result_of(offramp_request* request, const offramp_v1_SessionResponse* response);
// Whether it was the wait itself that failed, and not what it waited for.
bool ofr_is_repeatable(const failure* failure);

offramp_code ofr_read_wait(int64_t timeout_ms, bool* has_timeout, uint64_t* read);
offramp_code ofr_check_rank(const offramp_group* group, int32_t rank);
offramp_code ofr_check_offset(uint64_t offset, uint64_t bytes);
// NULL if there is none.
own_segment* ofr_peek_segment(offramp_group* group, uint32_t id);
offramp_code ofr_find_segment(offramp_group* group, uint32_t id, own_segment** found);
// That segment of this rank must have those bytes, and still be where its engine reaches it.
offramp_code ofr_check_bytes(offramp_group* group, uint32_t id, uint64_t offset, uint64_t bytes);
offramp_code ofr_find_shared(offramp_client* client, const void* memory, uint64_t bytes, offramp_v1_Extent* where,
                             segment** allocation);
// `allocation` is what the caller must keep from being freed, or NULL.
offramp_code ofr_read_local(offramp_group* group, const offramp_local* local, offramp_v1_LocalExtent* read,
                            segment** allocation);
// Fails it if a fence has withdrawn that memory, which may be NULL.
void ofr_check_kept(offramp_request* request, const segment* allocation);
// Frees a queue's entries before that one.
void ofr_free_entries(offramp_client* client, post_queue* queue, uint64_t end);
