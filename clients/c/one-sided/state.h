// A group's one-sided state, and helpers that send its requests. These go through the agent, even for a direct rank.
#pragma once

#include "../handles.h"
#include "offramp/v1/one_sided.pb.h"

// A segment of this rank, as the library knows it.
typedef struct {
  // Lookups by number find only CREATING and MADE segments.
  enum { UNUSED, ADDING, DELETING, CREATING, MADE } stage;
  uint32_t id;
  uint64_t serial;
  offramp_segment_info info;
  segment* allocation;  // NULL if it is on the DPU.
  bool owns_allocation;
} own_segment;

typedef struct {
  // Running totals of entries. The agent keeps the same list, and never frees an entry later than the client does.
  uint64_t posted, freed;
  // The allocation that each entry uses, or NULL.
  segment* allocations[OFFRAMP_QUEUE_ENTRIES];
  // The agent's first refusal of a post, which the local checks should prevent. The counters hold the value of `posted`
  // after the first and the last refused post.
  failure refusal;
  uint64_t first_refused, last_refused;
} post_queue;

struct one_sided {
  uint64_t last_serial;
  own_segment segments[OFFRAMP_MAX_SEGMENTS];
  post_queue queues[OFFRAMP_QUEUES];
};

#define OP(kind, ...) (&(offramp_v1_OneSided){.which_op = offramp_v1_OneSided_##kind##_tag, .op.kind = {__VA_ARGS__}})

// Each public function starts with this, which takes the lock, and ends with ofr_exit even if this fails.
offramp_code ofr_enter(offramp_group* group);
// Releases the lock. `started` is the function's request, or NULL. It is stored in `request`, or waited for if
// `request` is NULL.
offramp_code ofr_exit(offramp_group* group, offramp_code code, offramp_request* started, offramp_request** request);

// Fails if the session has ended or the rank has left. Call it again whenever the lock has been released.
offramp_code ofr_check_member(const offramp_group* group);

typedef bool (*answer_hook)(offramp_request*, offramp_v1_SessionResponse*);

// Sends `op` as a new request. No response is read until the caller releases the lock. `answered` may be NULL.
offramp_code ofr_start_op(offramp_group* group, offramp_v1_OneSided* op, answer_hook answered, offramp_request** made);
// Sends a follow-up from an `answered` hook.
void ofr_ask_op(offramp_request* request, offramp_v1_OneSided* op);
// Waits for the request with the lock released, and frees it. `values` gets the hook's results, and may be NULL.
offramp_code ofr_finish_op(offramp_request* request, uint64_t values[2]);
// Calls ofr_start_op and then ofr_finish_op.
offramp_code ofr_run_op(offramp_group* group, offramp_v1_OneSided* op, answer_hook answered, uint64_t values[2]);
// Zeros if the request has failed.
offramp_v1_OneSidedResult ofr_result_of(offramp_request* request, const offramp_v1_SessionResponse* response);
// Whether only the wait failed, so that the operation is still pending and the wait can be repeated.
bool ofr_is_repeatable(const failure* failure);

offramp_code ofr_read_wait(int64_t timeout_ms, bool* has_timeout, uint64_t* read);
offramp_code ofr_check_rank(const offramp_group* group, int32_t rank);
offramp_code ofr_check_offset(uint64_t offset, uint64_t bytes);
// NULL if there is none.
own_segment* ofr_peek_segment(offramp_group* group, uint32_t id);
offramp_code ofr_find_segment(offramp_group* group, uint32_t id, own_segment** found);
// Fails unless this rank's segment contains the range and has not been fenced.
offramp_code ofr_check_bytes(offramp_group* group, uint32_t id, uint64_t offset, uint64_t bytes);
offramp_code ofr_find_shared(offramp_client* client, const void* memory, uint64_t bytes, offramp_v1_Extent* where,
                             segment** allocation);
// `allocation` gets the memory that the caller must keep from being freed, or NULL.
offramp_code ofr_read_local(offramp_group* group, const offramp_local* local, offramp_v1_LocalExtent* read,
                            segment** allocation);
// Fails the request if the allocation has been fenced. `allocation` may be NULL.
void ofr_check_not_fenced(offramp_request* request, const segment* allocation);
// Frees the queue's entries up to, but not including, `end`.
void ofr_free_entries(offramp_client* client, post_queue* queue, uint64_t end);
