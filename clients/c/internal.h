// What the library's files share. A function that takes a client, or anything of one, expects its lock to be held.
#pragma once

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "offramp.h"
#include "offramp/v1/collectives.pb.h"

// As in proto/limits.ts and proto/heartbeat.ts.
#define MAX_RANKS 4096
#define MAX_MESSAGE_BYTES (33 << 20)
#define SMALL_BUFFER_BYTES (32 << 10)
#define MAX_TEXT_BYTES 1024
#define MAX_NUMBER ((UINT64_C(1) << 53) - 1)
#define HEARTBEAT_US 1000000
#define SILENT_TICKS 6

#define MAX_WAITING_DESCRIPTORS 4
#define MAX_IDLE_SEGMENTS 64

#define MESSAGE(kind, ...) \
  (&(offramp_v1_SessionRequest){.which_body = offramp_v1_SessionRequest_##kind##_tag, .body.kind = {__VA_ARGS__}})

typedef struct {
  offramp_code code;
  char* message;
  uint32_t* ranks;
  size_t rank_count;
  bool refused;
} failure;

typedef struct {
  uint32_t id;
  char* address;
  size_t bytes;
  size_t users;         // Requests.
  bool staging;         // Ours, and not the caller's.
  const void* origin;   // What a staging segment last stood in for.
  offramp_code fenced;  // Why it is no longer shared, if it is not.
  bool given_back;
} segment;

// One buffer of a call. With no segment, it travels inline.
typedef struct {
  char* memory;
  size_t bytes;
  segment* segment;
  size_t offset;
} carrier;

typedef struct {
  const char* start;
  size_t bytes;
} extent;

// All that tells one call from another, for those that can be planned. It has no padding, so memcmp compares it.
typedef struct {
  int32_t collective, type, op, root, reproducible, has_into;
  uint64_t timeout_ms;
  struct {
    uint64_t segment, offset, length;
  } ranges[2];
} signature;

typedef struct {
  signature signature;
  uint32_t successes, plan;
  bool ready;  // The agent has taken the plan.
  bool running;
} repeat;

struct offramp_group {
  offramp_client* client;
  offramp_group *next, **link;
  size_t holders;  // The caller, until it leaves, and requests.
  uint32_t id;
  int32_t rank, size;
  offramp_v1_Member* members;
  char *address, *data_link;
  uint64_t sequence;
  bool left;
  repeat* repeats;
  size_t repeat_count, last_repeat, next_victim;
};

struct offramp_request {
  offramp_client* client;
  uint32_t id;
  offramp_request* next_unused;
  bool pending;   // Sent, and not answered.
  bool detached;  // Nobody waits for it, so its answer frees it.
  // Takes what it needs from a response that is no error. It must not send.
  void (*answered)(offramp_request*, offramp_v1_SessionResponse*);
  failure failure;
  offramp_result result;
  offramp_group* group;
  uint32_t number;  // Of the group or plan that it makes.

  // Of a call. The agent writes the last of its carriers.
  carrier carriers[2];
  size_t carrier_count, width;
  size_t result_offset, result_bytes;
  extent reads, writes;  // Of the caller's memory, where it is copied.
  size_t repeat;         // From 1.

  // Of an allocation.
  uint8_t token[64];
  size_t token_bytes;
  int descriptor;
};

typedef struct {
  int fd;
  bool greeted;
  uint8_t *inbox, *outbox;
  size_t filled, capacity;
  int descriptors[MAX_WAITING_DESCRIPTORS];
  size_t descriptor_count;
} lane;

struct offramp_client {
  offramp_client* next;
  pthread_mutex_t lock;
  pthread_cond_t progressed;
  char* socket;
  lane lane;
  failure ended;  // Why the session is over, if it is.
  bool polling;   // A thread sleeps on the socket, and reads it for all.
  bool bypassed;  // A sender has read the socket since, and may have taken what that thread waits for.
  int quiet_ticks;
  int64_t next_tick_us;
  int epoll, event;  // Made by offramp_descriptor.
  uint32_t last_number;

  offramp_request **requests, *unused;  // The first is indexed by id - 1.
  size_t request_count, pending_count, copying_count;
  offramp_group* groups;
  segment** allocations;  // By address.
  size_t allocation_count;
  segment* idle[MAX_IDLE_SEGMENTS];  // Least recently used first.
  size_t idle_count, idle_bytes;
};

static inline void lock(offramp_client* client) { pthread_mutex_lock(&client->lock); }
static inline void unlock(offramp_client* client) { pthread_mutex_unlock(&client->lock); }
static inline bool is_copied(const carrier* carrier) { return !carrier->segment || carrier->segment->staging; }
static inline bool is_point_to_point(offramp_collective kind) {
  return kind == OFFRAMP_SEND || kind == OFFRAMP_RECEIVE;
}

// errors.c. The first three set this thread's error.
__attribute__((format(printf, 2, 3))) offramp_code ofr_fail(offramp_code code, const char* format, ...);
offramp_code ofr_report(const failure* failure);
void ofr_blame(int32_t rank);
void ofr_set_failure(failure* failure, offramp_code code, const char* message);
void ofr_take_failure(failure* failure, offramp_v1_Failure* from);
void ofr_clear_failure(failure* failure);
#define ofr_invalid(...) ofr_fail(OFFRAMP_INVALID_ARGUMENT, __VA_ARGS__)
#define ofr_no_memory() ofr_fail(OFFRAMP_RESOURCE_EXHAUSTED, "this process is out of memory")

// arguments.c
offramp_code ofr_read_struct(void* ours, size_t our_bytes, const void* theirs, size_t their_bytes);
offramp_code ofr_read_timeout(int64_t timeout_ms, uint64_t* read);
span ofr_text(const char* text);
span ofr_short_text(const char* text);

// lane.c. A failure to send or to receive ends the session.
offramp_code ofr_open_lane(offramp_client* client);
void ofr_close_lane(lane* lane);
void ofr_send(offramp_client* client, const offramp_v1_SessionRequest* message, int descriptor);
void ofr_hand_over(int lane_fd);
void ofr_receive(offramp_client* client);
int ofr_claim_descriptor(lane* lane);

// session.c
offramp_request* ofr_new_request(offramp_client* client, offramp_group* group);
void ofr_free_request(offramp_request* request);
void ofr_ask(offramp_request* request, offramp_v1_SessionRequest* message);
void ofr_tell(offramp_client* client, offramp_v1_SessionRequest* message, int descriptor);
void ofr_dispatch(offramp_client* client, offramp_v1_SessionResponse* response);
void ofr_end(offramp_client* client, offramp_code code, const char* message);
void ofr_lose(offramp_client* client, const char* why);
bool ofr_count_silence(offramp_client* client);
int64_t ofr_now_us(void);

// wait.c. These let go of the lock while they sleep.
bool ofr_sleep_until(offramp_client* client, bool (*done)(const void*), const void* subject, int64_t timeout_us);
offramp_code ofr_exchange(offramp_request* request, offramp_v1_SessionRequest* message);

// memory.c
segment* ofr_find_shared(offramp_client* client, const void* memory, size_t bytes);
segment* ofr_map(uint32_t id, int fd, size_t bytes);
void ofr_unmap(segment* segment);
void ofr_give_back(offramp_client* client, segment* segment);
bool ofr_fence(segment* segment, offramp_code why);

// staging.c
offramp_code ofr_carry(offramp_client* client, carrier* carrier);
void ofr_release(offramp_client* client, carrier* carrier, bool failed);
void ofr_drop_idle(offramp_client* client);

// launcher.c
offramp_code ofr_read_rank(int32_t* rank, int32_t* size);
offramp_code ofr_read_job(const char* rendezvous, char* job, size_t room);
void ofr_read_rendezvous(char* rendezvous, size_t room);

// hydra.c
// False if no proxy can be seen. `run` is empty then, or if the proxy has other arguments than MPICH's.
bool ofr_read_hydra_run(char* run, size_t room);

// group.c
void ofr_leave(offramp_group* group);
void ofr_drop_group(offramp_group* group);

// access.c
typedef struct {
  carrier carriers[2];
  size_t carrier_count, width;
  extent reads, writes;
} cargo;
offramp_code ofr_read_cargo(const offramp_call* call, const offramp_group* group, cargo* cargo);
offramp_code ofr_claim(offramp_request* request, const cargo* cargo);

// call.c
offramp_code ofr_refuse(offramp_group* group, int collective, offramp_code code);
void ofr_finish_call(offramp_request* request);

// repeats.c
uint32_t ofr_find_plan(offramp_request* request, const signature* signature);
void ofr_note_repeat(offramp_request* request);
void ofr_forget_repeats(offramp_client* client, const segment* segment);
offramp_v1_Call ofr_call_of(const offramp_group* group, const signature* signature);
