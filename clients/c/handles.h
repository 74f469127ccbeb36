// What the caller's handles point to. A function that takes one expects its client's lock to be held.
#pragma once

#include <pthread.h>

#include "memory/segment.h"

#define MAX_IDLE_SEGMENTS 64

// One buffer of a call, and how the engine reaches it.
typedef struct {
  char* memory;
  size_t bytes;
  // Where it lies, if the library knows; and the copy that stands in for it, if one does.
  segment *allocation, *staging;
  // Of the memory, for this call alone.
  pin pin;
  offramp_v1_Operand operand;
} carrier;

// The bytes that a call touches. The engine writes the last of its carriers.
typedef struct {
  carrier carriers[2];
  size_t carrier_count, width;
  extent reads, writes;
} cargo;

struct offramp_group {
  offramp_client* client;
  offramp_group *next, **link;
  size_t holders;  // The caller, until it leaves, and requests.
  uint32_t id;
  int32_t rank, size;
  // Ranks that are alike share a member. With no indexes, each rank has its own.
  offramp_v1_Member* members;
  size_t member_count;
  uint16_t* member_indexes;
  char *address, *data_link;
  uint64_t sequence;
  bool left;
  // Where its next call goes; NULL for the agent.
  channel* channel;
  bool direct;
  char* why_not_direct;
  // Both are set by its first one-sided call. The function takes back the memory that those have lent. `unfenced` is
  // why a DPU may yet reach that, if it may.
  struct one_sided* one_sided;
  void (*end_one_sided)(offramp_group*, offramp_code unfenced);
};

struct offramp_request {
  offramp_client* client;
  uint32_t id;
  offramp_request* next_unused;
  bool pending;   // It has not ended.
  bool detached;  // Nobody waits for it, so its end frees it.
  // Where its answer is to come from; NULL for the agent.
  channel* channel;
  // A join that waits for that channel to be ready, and for no answer.
  bool parked;

  // Takes what it needs from a response, whose error is in `failure` by then. False if it has asked something more.
  bool (*answered)(offramp_request*, offramp_v1_SessionResponse*);
  // Called before it fails, if a DPU may yet reach its segments.
  void (*fence)(offramp_request*);
  // Called by the wait that returns it. It may let go of the lock.
  void (*finish)(offramp_request*);

  failure failure;
  offramp_result result;
  offramp_group* group;
  uint32_t number;  // Of the group or segment that it makes, or of its queue.

  // Of a call.
  cargo cargo;
  size_t result_offset, result_bytes;
  offramp_request *next_claim, **claim_link;

  // Of an allocation.
  segment* allocated;
  size_t bytes;

  // Of a one-sided call, or one of the pool.
  struct {
    uint64_t serial;  // Of its segment, or of the first entry of its queue that it does not cover.
    uint64_t values[2];
    void* outputs[2];
  } one_sided;

  // Of an embedded client's.
  offramp_request* next_finished;
  span kept;
  int descriptor;
  bool has_descriptor, unfenced;
};

// What a client inside an event loop does differently; see embedding.h.
typedef struct {
  // Both are for requests that somebody waits for.
  void (*heard)(offramp_request*, const offramp_v1_SessionResponse*, span encoded);
  void (*retired)(offramp_request*);
  // In place of waiting until the sockets have taken all that was sent.
  void (*flush)(offramp_client*);
} embedder;

struct offramp_client {
  offramp_client* next;
  pthread_mutex_t lock;
  pthread_cond_t progressed;
  char* socket;
  lane lane;
  channel* channels;
  failure ended;  // Why the session is over, if it is.
  int epoll;      // Of every lane.
  bool polling;   // A thread sleeps on that, and reads for all.
  int64_t quiet_ticks;
  int64_t silence_seconds;  // The agent's limit, once it has answered a ping.
  int64_t next_tick_us;
  int descriptor, event;  // Made by offramp_descriptor.
  uint32_t last_number;
  const embedder* embedder;                   // NULL unless it is embedded. The next two are its.
  offramp_request *finished, *last_finished;  // Oldest first.
  bool backlogged;

  offramp_request **requests, *unused;  // The first is indexed by id - 1.
  size_t request_count, pending_count;
  offramp_request* claims;  // The calls that have buffers.
  offramp_group* groups;
  segment** allocations;  // By address.
  size_t allocation_count;
  segment* idle[MAX_IDLE_SEGMENTS];  // Staging, least recently used first.
  size_t idle_count, idle_bytes;
};

static inline void lock(offramp_client* client) { pthread_mutex_lock(&client->lock); }
static inline void unlock(offramp_client* client) { pthread_mutex_unlock(&client->lock); }
