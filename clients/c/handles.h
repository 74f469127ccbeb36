// The structs behind the public handles. An internal function that takes one expects its client's lock to be held.
#pragma once

#include <pthread.h>

#include "memory/segment.h"

#define MAX_IDLE_SEGMENTS 64

// One buffer of a call, and how the engine reaches it.
typedef struct {
  char* memory;
  size_t bytes;
  // The allocation that holds the buffer, and the buffer's staging copy. Either may be NULL.
  segment *allocation, *staging;
  // Set if the buffer is pinned for this call only.
  pin pin;
  offramp_v1_Operand operand;
} binding;

// A call's buffers: `buffer`, then `into` unless the call is in place. The result goes to the last one.
typedef struct {
  binding bindings[2];
  size_t binding_count, width;
  extent reads, writes;
} call_buffers;

struct offramp_group {
  offramp_client* client;
  offramp_group *next, **link;
  size_t references;  // One for the caller until it leaves, and one for each request.
  uint32_t id;
  int32_t rank, size;
  // Ranks with the same node and sides share an entry. If `member_indexes` is NULL, each rank has its own.
  offramp_v1_Member* members;
  size_t member_count;
  uint16_t* member_indexes;
  char *address, *data_link;
  uint64_t sequence;
  bool left;
  // The direct channel for the group's calls, or NULL if they go through the agent.
  channel* channel;
  bool direct;
  char* why_not_direct;
  // Both are set by the group's first one-sided call. The function releases the memory that one-sided calls use. If
  // `unfenced` is an error, a DPU may still access that memory, and the function fences it first.
  struct one_sided* one_sided;
  void (*end_one_sided)(offramp_group*, offramp_code unfenced);
};

struct offramp_request {
  offramp_client* client;
  uint32_t id;
  offramp_request* next_unused;
  bool pending;   // It has been sent and has not finished.
  bool detached;  // Nobody waits for it, so it is freed when it finishes.
  // The channel that the response will come from, or NULL for the agent.
  channel* channel;
  // Set on a join that is waiting for its channel to connect, and not for a response.
  bool parked;

  // Handles the response, whose error is already in `failure`. Returns false if it has sent a follow-up message, which
  // keeps the request pending.
  bool (*answered)(offramp_request*, offramp_v1_SessionResponse*);
  // Called before a failure is reported, if a DPU may still access the request's segments.
  void (*fence)(offramp_request*);
  // Called by the wait that returns the request. It may release the lock.
  void (*finish)(offramp_request*);

  failure failure;
  offramp_result result;
  offramp_group* group;
  uint32_t number;  // The group or segment that it makes, or its queue.

  // For collectives, sends and receives.
  call_buffers buffers;
  size_t result_offset, result_bytes;
  offramp_request *next_tracked, **tracked_link;

  // For allocations.
  segment* allocated;
  size_t bytes;

  // For one-sided and pool calls.
  struct {
    uint64_t serial;  // Its segment's serial, or the count of its queue's entries that it covers.
    uint64_t values[2];
    void* outputs[2];
  } one_sided;

  // For embedded clients.
  offramp_request* next_finished;
  span kept;
  int descriptor;
  bool has_descriptor, unfenced;
};

// What a client inside an event loop does differently; see embedding.h.
typedef struct {
  // Neither is called for a detached request.
  void (*on_response)(offramp_request*, const offramp_v1_SessionResponse*, span encoded);
  void (*on_retire)(offramp_request*);
  // Replaces the blocking flush in ofr_flush_and_unlock.
  void (*flush)(offramp_client*);
} embedder;

struct offramp_client {
  offramp_client* next;
  pthread_mutex_t lock;
  pthread_cond_t progressed;
  char* socket;
  lane lane;
  channel* channels;
  failure ended;  // The error that ended the session, if any.
  int epoll;      // Watches every lane.
  bool polling;   // One thread is in epoll_wait, and reads for all waiters.
  int64_t quiet_ticks;
  int64_t silence_seconds;  // The agent's limit, once it has answered a ping.
  int64_t next_tick_us;
  int descriptor, event;  // Made by offramp_descriptor.
  uint32_t last_number;
  const embedder* embedder;                   // NULL unless the client is embedded.
  offramp_request *finished, *last_finished;  // Oldest first.
  bool backlogged;

  offramp_request **requests, *unused;  // `requests` is indexed by id - 1.
  size_t request_count, pending_count;
  offramp_request* tracked;  // The calls whose buffers are checked for overlap.
  offramp_group* groups;
  segment** allocations;  // By address.
  size_t allocation_count;
  segment* idle[MAX_IDLE_SEGMENTS];  // Staging, least recently used first.
  size_t idle_count, idle_bytes;
};

static inline void lock(offramp_client* client) { pthread_mutex_lock(&client->lock); }
static inline void unlock(offramp_client* client) { pthread_mutex_unlock(&client->lock); }
