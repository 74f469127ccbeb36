// Collectives and one-sided calls that run on a DPU. docs/clients/c.md is the manual, and `offramp c-library` prints
// the flags.
//
// Any thread may call any function. The library starts no thread and handles no signal. Waits continue through signals,
// so wait with a timeout to handle one promptly.
//
// A forked child must connect again, and its inherited handles fail with OFFRAMP_FAILED_PRECONDITION. The child gets
// its own copy of every allocation. Allocations that are shared with the agent are copied during the fork.
#ifndef OFFRAMP_H_
#define OFFRAMP_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

// The N of libofframp.so.N. While it stays the same, functions are only added and structs only grow at their end. Zero
// every field that you do not set.
#define OFFRAMP_ABI_VERSION 1

// As a wait's timeout, this means no limit. As a call's or a join's, it means the maximum of 24.8 days.
#define OFFRAMP_FOREVER (-1)
// As the root of a receive.
#define OFFRAMP_ANY_RANK (-1)
// As the color of a split: take part, and join no group.
#define OFFRAMP_NO_COLOR (-1)

typedef struct offramp_client offramp_client;
typedef struct offramp_group offramp_group;
typedef struct offramp_request offramp_request;

// The values of these enums are those of proto/offramp/v1. docs/users/errors.md explains the codes.
typedef enum {
  OFFRAMP_PENDING = -1,  // Not an error: the request has not finished.
  OFFRAMP_OK,
  OFFRAMP_MISMATCH,
  OFFRAMP_PEER_LOST,
  OFFRAMP_TIMED_OUT,
  OFFRAMP_INVALID_ARGUMENT,
  OFFRAMP_RESOURCE_EXHAUSTED,
  OFFRAMP_PERMISSION_DENIED,
  OFFRAMP_UNAVAILABLE,
  OFFRAMP_FAILED_PRECONDITION,
  OFFRAMP_NOT_FOUND,
  OFFRAMP_CANCELLED,
  OFFRAMP_ABORTED,
  OFFRAMP_INTERNAL,
} offramp_code;

typedef enum {
  // Generated from common/calls/collectives.toml.
  OFFRAMP_BARRIER = 1,
  OFFRAMP_ALLREDUCE = 2,
  OFFRAMP_BROADCAST = 3,
  OFFRAMP_REDUCE = 4,
  OFFRAMP_ALLGATHER = 5,
  OFFRAMP_GATHER = 6,
  OFFRAMP_SCATTER = 7,
  OFFRAMP_ALLTOALL = 8,
  OFFRAMP_REDUCE_SCATTER = 9,
  OFFRAMP_SCAN = 10,
  OFFRAMP_EXSCAN = 11,
  OFFRAMP_SEND = 12,
  OFFRAMP_RECEIVE = 13,
} offramp_collective;

typedef enum {
  // Generated from common/calls/datatypes.toml.
  OFFRAMP_I8 = 1,
  OFFRAMP_I16 = 2,
  OFFRAMP_I32 = 3,
  OFFRAMP_I64 = 4,
  OFFRAMP_U8 = 5,
  OFFRAMP_U16 = 6,
  OFFRAMP_U32 = 7,
  OFFRAMP_U64 = 8,
  OFFRAMP_F16 = 9,
  OFFRAMP_BF16 = 10,
  OFFRAMP_F32 = 11,
  OFFRAMP_F64 = 12,
} offramp_type;

// 0 means a sum too. docs/users/numerics.md has the rules.
typedef enum {
  OFFRAMP_SUM = 1,
  OFFRAMP_PRODUCT,
  OFFRAMP_MIN,
  OFFRAMP_MAX,
  OFFRAMP_AVERAGE,
  OFFRAMP_BAND,
  OFFRAMP_BOR,
  OFFRAMP_BXOR,
  OFFRAMP_LAND,
  OFFRAMP_LOR,
  OFFRAMP_LXOR,
  OFFRAMP_MINLOC,
  OFFRAMP_MAXLOC,
} offramp_op;

typedef enum { OFFRAMP_SIDE_HOST = 1, OFFRAMP_SIDE_DPU } offramp_side;

// 0 means a DPU too.
typedef enum { OFFRAMP_PLACE_DPU = 1, OFFRAMP_PLACE_HOST, OFFRAMP_PLACE_ANY } offramp_placement;

// Errors. These describe the last failure that a function returned to this thread, and are valid until the next one.

const char* offramp_error_message(void);
// The ranks to blame, ascending.
const uint32_t* offramp_error_ranks(size_t* count);
// Whether a rank's call was refused before it started. No buffer has changed then, and the group goes on.
bool offramp_error_is_refusal(void);
// Such as "PEER_LOST".
const char* offramp_code_name(offramp_code code);

// Clients.

// `socket` is the agent's gRPC socket. NULL means $OFFRAMP_SOCKET, else /run/offramp/agent.sock.
offramp_code offramp_connect(const char* socket, offramp_client** client);
// Leaves every group, fails what is pending and ends the session. Handles stay valid, and memory keeps its contents.
void offramp_disconnect(offramp_client* client);
// Disconnects, and frees the client with its groups, requests and memory. No other thread may be using any of them.
void offramp_close(offramp_client* client);

// Memory. A call takes any pointer. A direct rank's DPU reads and writes it where it is.

// Allocates zeroed, page-aligned memory that calls use without a copy, even if the rank is not direct. It waits for the
// agent, so allocate once and reuse.
//
// The memory is private, in huge pages if there are any, when the host's DPUs accept direct ranks and this client is
// direct in all its groups. Otherwise it is shared with the agent, and counts against limits.memory_bytes. So a rank
// that is placed on the host should join before it allocates.
offramp_code offramp_allocate(offramp_client* client, size_t bytes, void** memory);
// The same, but shared with the agent even for a direct rank. One-sided calls reach no other memory of the program.
offramp_code offramp_allocate_shared(offramp_client* client, size_t bytes, void** memory);
// Fails with OFFRAMP_FAILED_PRECONDITION while a request, a segment or a posted transfer uses the memory, and with
// OFFRAMP_INVALID_ARGUMENT if this client did not allocate it.
offramp_code offramp_free(offramp_client* client, void* memory);
// The same, but memory that is in use is freed when its last use ends.
offramp_code offramp_free_when_unused(offramp_client* client, void* memory);
// Whether all the bytes lie in one allocation, so that a call would not copy them. It becomes false if the library has
// to fence the allocation from a silent DPU, which leaves ordinary memory at the same address.
bool offramp_is_shared(offramp_client* client, const void* memory, size_t bytes);
// Promises that the memory stays mapped to the same pages until offramp_deregister, so that RDMA pins it once and not
// for each call. It must not overlap an allocation or other registered memory. This is a local call.
offramp_code offramp_register(offramp_client* client, void* memory, size_t bytes);
// Fails as offramp_free does.
offramp_code offramp_deregister(offramp_client* client, void* memory);

// Groups.

// Zero or NULL gives a field its default.
typedef struct {
  const char* name;        // "world"
  int32_t rank, size;      // With a size of 0, both come from the launcher.
  const char* job;         // From the launcher.
  const char* rendezvous;  // HOST[:PORT]. $OFFRAMP_RENDEZVOUS, else the launcher's. "" means this client's own agent.
  offramp_placement placement;
  int32_t reproducible;     // Non-zero makes it the default of the group's reductions.
  int64_t timeout_ms;       // For the join: 30 minutes.
  int64_t call_timeout_ms;  // The default of the group's calls: 30 minutes.
} offramp_join_options;

// The request finishes once every rank has joined, and its result holds the group. `options` may be NULL.
offramp_code offramp_join_sized(offramp_client* client, size_t options_bytes, const offramp_join_options* options,
                                offramp_request** request);
static inline offramp_code offramp_join(offramp_client* client, const offramp_join_options* options,
                                        offramp_request** request) {
  return offramp_join_sized(client, sizeof(offramp_join_options), options, request);
}
// A collective. Ranks of one color form a group, ordered by key and then by rank, which the result holds.
offramp_code offramp_split(offramp_group* group, int32_t color, int32_t key, int64_t timeout_ms,
                           offramp_request** request);
// Like MPI_Comm_create_group: the `count` ranks listed in `ranks` form a group, in that order. NULL lists all ranks.
// Only the listed ranks call this, and it is not ordered against the parent's collectives. Calls match when `ranks` and
// `tag` are equal, so use a tag only once with the same ranks. If one rank is over a limit, the call is refused on all.
// A timeout or a cancellation ends the parent.
offramp_code offramp_create_group(offramp_group* group, const int32_t* ranks, int32_t count, uint64_t tag,
                                  int64_t timeout_ms, offramp_request** request);
// Forms a group of the surviving ranks after a failure. Every survivor must call it, and then leave the old group.
// Without a quorum it fails with OFFRAMP_PEER_LOST, so that only one side of a partition goes on.
offramp_code offramp_shrink(offramp_group* group, int64_t timeout_ms, offramp_request** request);
// The same, but if every survivor calls this one no quorum is needed, and each side of a partition can go on.
offramp_code offramp_shrink_allow_minority(offramp_group* group, int64_t timeout_ms, offramp_request** request);
// Ends the group on every rank, and returns at once. Pending and later calls fail with OFFRAMP_ABORTED.
void offramp_abort(offramp_group* group, const char* reason);
// Leaves the group, frees the handle and returns at once. Pending requests fail, and must still be waited for.
void offramp_leave(offramp_group* group);

int32_t offramp_rank(const offramp_group* group);
int32_t offramp_size(const offramp_group* group);
// HOST:PORT of this rank's agent. Ranks that can talk by other means can make it the rendezvous of another group.
const char* offramp_group_address(const offramp_group* group);
// How this rank's data reaches its engine: "rdma", "tcp", "dma" in a lab, or "local" if its own agent runs the calls.
const char* offramp_group_link(const offramp_group* group);
// NULL if this rank is direct: its calls go straight to its DPU. Else why they go through the host's agent.
const char* offramp_why_not_direct(const offramp_group* group);
// False once the client has learned that its session has ended, or that this direct rank has lost its DPU.
bool offramp_is_connected(const offramp_group* group);
// A rank's node name, the side that its program runs on, and the side that its collectives run on. Each returns NULL or
// 0 if there is no such rank.
const char* offramp_member_node(const offramp_group* group, int32_t rank);
offramp_side offramp_member_side(const offramp_group* group, int32_t rank);
offramp_side offramp_member_executed_on(const offramp_group* group, int32_t rank);

// Calls.

// docs/clients/api.md gives each collective's buffers. Counts are in elements. Zero or NULL gives a field its default.
typedef struct {
  offramp_collective collective;
  offramp_type type;
  offramp_op op;
  int32_t root;  // Or the other rank of a send or a receive.
  const void* buffer;
  uint64_t count;  // The length of the whole buffer.
  void* into;      // NULL works in place, and writes `buffer`. An empty `into` must not be NULL.
  uint64_t into_count;
  const uint64_t* counts;          // One for each rank, if blocks are uneven.
  const uint64_t* receive_counts;  // For an alltoall, if they differ from `counts`.
  uint32_t tag;
  int32_t reproducible;  // 1 or -1 overrides the group's default with yes or no.
  int64_t timeout_ms;
  const char* algorithm;
} offramp_call;

// Starts a call. Do not touch its buffers until the request has finished. The struct and its counts can be reused at
// once. Two pending calls may share bytes only if neither writes them.
//
// If the start fails there is no request, but a collective still takes its place in the group's order, and fails on
// every rank. Starting a call above 32 KiB ends with sched_yield, so that ranks that share a core can start theirs.
offramp_code offramp_start_sized(offramp_group* group, size_t call_bytes, const offramp_call* call,
                                 offramp_request** request);
static inline offramp_code offramp_start(offramp_group* group, const offramp_call* call, offramp_request** request) {
  return offramp_start_sized(group, sizeof(offramp_call), call, request);
}
// Call this in place of a collective that your own checks reject, so that it fails on the other ranks too.
void offramp_refuse(offramp_group* group, offramp_collective collective, offramp_code code, const char* message);

// Requests.

typedef struct {
  offramp_group* group;  // From a join, a split or a shrink. NULL after a split with no color.
  offramp_side executed_on;
  int32_t sender;  // From a receive.
  uint64_t count;  // The elements of this rank's result.
  uint64_t reserved[5];
} offramp_result;

// Sleeps until the request has finished, copies out a staged result, frees the request and returns its status. After
// `timeout_us` it returns OFFRAMP_PENDING, and the request stays valid. `result` may be NULL. Only one thread at a time
// may wait for a request.
//
// While a thread waits or tests, the library pings the agent each second. If the agent dies, or passes its silence
// limit, every request fails with OFFRAMP_UNAVAILABLE. Once a request has failed, nothing more accesses its buffers.
offramp_code offramp_wait(offramp_request* request, int64_t timeout_us, offramp_result* result);
// A wait with a timeout of 0.
offramp_code offramp_test(offramp_request* request, offramp_result* result);
// Sleeps until one of a client's requests has finished, and returns its index, or -1 after `timeout_us`. It frees
// nothing: test that request next. NULL entries are skipped.
ptrdiff_t offramp_wait_any(offramp_request* const* requests, size_t count, int64_t timeout_us);
// Cancels the request. Cancelling a call ends its group. The request must still be waited for.
void offramp_cancel(offramp_request* request);

// For an event loop: call offramp_progress, test your requests, poll this descriptor for reading, and repeat. Poll for
// a second at most, so that a silent agent is noticed. Do not close the descriptor. It is -1 if none can be made.
int offramp_descriptor(offramp_client* client);
void offramp_progress(offramp_client* client);

// One-sided calls. docs/clients/one-sided.md has the rules and the errors. Offsets and lengths are in bytes.
//
// A function whose last parameter is `request` blocks if that is NULL. Otherwise it only starts the call, and the wait
// or test that frees the request writes the outputs, so keep those variables until then. Outputs are written only on
// success, and a pointer to one may be NULL.
//
// A `timeout_ms` of 0 polls. OFFRAMP_FOREVER and OFFRAMP_GROUP_TIMEOUT are allowed too. After OFFRAMP_TIMED_OUT, or
// OFFRAMP_CANCELLED from offramp_cancel, the group goes on and the call can be repeated: nothing takes effect twice. A
// function with no timeout does not wait for another rank's program.

// As the timeout of a one-sided call: the group's `call_timeout_ms`.
#define OFFRAMP_GROUP_TIMEOUT (-2)
// For each rank of each group. A segment's number is any that the rank picks.
#define OFFRAMP_MAX_SEGMENTS 255
#define OFFRAMP_QUEUES 16
#define OFFRAMP_QUEUE_ENTRIES 1024
#define OFFRAMP_MAX_PIECES 255
// For each segment.
#define OFFRAMP_NOTIFICATIONS 65536

// With only `bytes`, the segment is new and zeroed memory in this program, aligned to a page.
typedef struct {
  uint64_t bytes;     // With a name, 0 opens only a segment that exists.
  void* memory;       // Use this memory, which must come from offramp_allocate_shared.
  offramp_side side;  // OFFRAMP_SIDE_DPU allocates zeroed memory on the rank's DPU.
  const char* name;   // Use the user's segment of this name in the DPU's pool.
} offramp_segment_options;

typedef struct {
  void* memory;  // NULL if it is on the DPU.
  uint64_t bytes;
  bool created;  // False for a named segment that was in the pool already.
  uint64_t reserved[3];
} offramp_segment_info;

// Makes a segment that only this rank can reach. OFFRAMP_FAILED_PRECONDITION if the number is taken.
offramp_code offramp_segment_allocate_sized(offramp_group* group, uint32_t segment, size_t options_bytes,
                                            const offramp_segment_options* options, offramp_segment_info* info);
static inline offramp_code offramp_segment_allocate(offramp_group* group, uint32_t segment,
                                                    const offramp_segment_options* options,
                                                    offramp_segment_info* info) {
  return offramp_segment_allocate_sized(group, segment, sizeof(offramp_segment_options), options, info);
}
// Makes a segment that all ranks can reach, and finishes once every rank has made its own with that number. It is not
// ordered against collectives. If it fails on one rank it fails on all, and leaves no segment. After a timeout the
// segment stays, and a repeat ignores `options` and goes on waiting.
offramp_code offramp_segment_create_sized(offramp_group* group, uint32_t segment, size_t options_bytes,
                                          const offramp_segment_options* options, int64_t timeout_ms,
                                          offramp_segment_info* info, offramp_request** request);
static inline offramp_code offramp_segment_create(offramp_group* group, uint32_t segment,
                                                  const offramp_segment_options* options, int64_t timeout_ms,
                                                  offramp_segment_info* info, offramp_request** request) {
  return offramp_segment_create_sized(group, segment, sizeof(offramp_segment_options), options, timeout_ms, info,
                                      request);
}
// Call this in place of a creation that your own checks reject, so that it fails on the other ranks too.
void offramp_segment_refuse(offramp_group* group, uint32_t segment, offramp_code code, const char* message);
// Describes one of this rank's segments, or returns OFFRAMP_NOT_FOUND. This is a local call.
offramp_code offramp_segment_describe(offramp_group* group, uint32_t segment, offramp_segment_info* info);
// Lets `rank` access the segment. That rank is not notified.
offramp_code offramp_segment_register(offramp_group* group, uint32_t segment, int32_t rank);
// Copy any memory into a segment of this rank, or out of it, wherever the segment is.
offramp_code offramp_segment_put(offramp_group* group, uint32_t segment, uint64_t offset, const void* from,
                                 size_t bytes);
offramp_code offramp_segment_get(offramp_group* group, uint32_t segment, uint64_t offset, void* into, size_t bytes);
// Returns once all that has arrived in a named segment would survive a crash.
offramp_code offramp_segment_flush(offramp_group* group, uint32_t segment);
// Returns once nothing can access the segment, and frees its memory unless the caller supplied that. A named segment
// stays in the pool. Leaving the group also deletes segments, but keeps their memory until offramp_free_when_unused or
// offramp_close.
offramp_code offramp_segment_delete(offramp_group* group, uint32_t segment);

// This rank's side of a transfer or of a passive message.
typedef struct {
  // In a segment's memory, or from offramp_allocate_shared. NULL means `offset` in this rank's `segment`.
  void* memory;
  uint32_t segment;
  uint64_t offset;
  uint64_t bytes;
} offramp_local;

typedef struct {
  offramp_local local;
  uint32_t segment;  // The segment and offset at the other rank.
  uint64_t offset;
} offramp_piece;

typedef struct {
  uint32_t segment, id;
  uint32_t value;  // Not 0. It replaces what was there.
} offramp_notification;

// Both post `count` pieces on a queue, and return at once. Do not touch the local bytes until offramp_queue_wait. The
// structs can be reused at once. Each piece takes an entry, and so does `notification`, which may be NULL. A post that
// fails has posted nothing. OFFRAMP_RESOURCE_EXHAUSTED means that the queue is full, so wait on it and post again.
//
// A write's notification is set at `rank`, after all earlier writes on this queue to that rank. A write with no pieces
// sends only its notification. A read's notification is set at this rank, once that read's data has arrived.
offramp_code offramp_write(offramp_group* group, uint32_t queue, int32_t rank, const offramp_piece* pieces,
                           size_t count, const offramp_notification* notification);
offramp_code offramp_read(offramp_group* group, uint32_t queue, int32_t rank, const offramp_piece* pieces, size_t count,
                          const offramp_notification* notification);
// Waits for all that has been posted, frees its entries, and fails with its first failure. A timeout frees nothing.
offramp_code offramp_queue_wait(offramp_group* group, uint32_t queue, int64_t timeout_ms, offramp_request** request);
// Cancels every posted transfer, even part-way through. It frees their entries and discards their failures.
offramp_code offramp_queue_purge(offramp_group* group, uint32_t queue);
// Returns the number of entries in use, or -1 if there is no such queue. This is a local call.
int32_t offramp_queue_size(offramp_group* group, uint32_t queue);

// Waits until one of `count` notifications of this rank's segment is set, and does not reset it. `id` gets the lowest
// that is set. With a count of 0 it succeeds at once.
offramp_code offramp_notification_wait(offramp_group* group, uint32_t segment, uint32_t first, uint32_t count,
                                       int64_t timeout_ms, uint32_t* id, offramp_request** request);
// Atomically resets a notification to 0. Of several callers, only one gets an `old` that is not 0.
offramp_code offramp_notification_reset(offramp_group* group, uint32_t segment, uint32_t id, uint32_t* old);

// Atomics, on a word at a multiple of 8. Sums wrap. They cannot time out or be cancelled: to bound a wait, take the
// request, and wait for that same request again after OFFRAMP_PENDING.
offramp_code offramp_fetch_add(offramp_group* group, int32_t rank, uint32_t segment, uint64_t offset, uint64_t value,
                               uint64_t* old, offramp_request** request);
offramp_code offramp_compare_swap(offramp_group* group, int32_t rank, uint32_t segment, uint64_t offset,
                                  uint64_t expected, uint64_t value, uint64_t* old, offramp_request** request);

// Finishes once a passive receive at `rank` has taken the message. A send that times out has not been delivered.
offramp_code offramp_passive_send(offramp_group* group, int32_t rank, const offramp_local* message, int64_t timeout_ms,
                                  offramp_request** request);
// Takes the oldest message from any rank. If `room` is too small, both ends fail with OFFRAMP_MISMATCH.
offramp_code offramp_passive_receive(offramp_group* group, const offramp_local* room, int64_t timeout_ms,
                                     int32_t* sender, uint64_t* bytes, offramp_request** request);

typedef enum { OFFRAMP_RANK_HEALTHY = 1, OFFRAMP_RANK_LEFT, OFFRAMP_RANK_LOST } offramp_rank_health;

// Fills one entry for each rank, with the state that this rank's engine knows. It works after the group has ended.
offramp_code offramp_health(offramp_group* group, offramp_rank_health* health);

// The pool: the user's named segments on this machine's DPUs. docs/clients/pool.md has the rules and the errors. These
// need no group, take any memory, and return when they are done. `dpu` is a DPU's name or id; NULL lets the agent
// choose.

typedef struct {
  const char *dpu, *path;
  const char* medium;  // "disk", "tmpfs" or "hugetlbfs".
  const char* error;   // Why the pool cannot be used; "" if it can.
  uint64_t used_bytes, free_bytes;
  uint32_t segments, connections;
  bool persistent;
  uint64_t reserved[4];
} offramp_pool_status;

typedef struct {
  const char *name, *user, *dpu;
  uint64_t bytes;
  uint64_t created_ms;  // Since the Unix epoch.
  uint32_t connections;
  uint64_t reserved[2];
} offramp_named_segment;

typedef struct {
  size_t pool_count, segment_count;
  offramp_pool_status* pools;
  offramp_named_segment* segments;
} offramp_pool_listing;

// Lists one DPU's pool, or every pool if `dpu` is NULL. Free the listing and its strings with
// offramp_pool_free_listing.
offramp_code offramp_pool_list(offramp_client* client, const char* dpu, offramp_pool_listing** listing);
void offramp_pool_free_listing(offramp_pool_listing* listing);
// Makes a segment, or replaces it atomically. The data is flushed when this returns.
offramp_code offramp_pool_put(offramp_client* client, const char* dpu, const char* name, const void* from,
                              size_t bytes);
// Copies the whole segment, and sets `bytes`, which may be NULL, to its length. If the segment is larger than `room`,
// this only sets `bytes`, and fails with OFFRAMP_INVALID_ARGUMENT.
offramp_code offramp_pool_get(offramp_client* client, const char* dpu, const char* name, void* into, size_t room,
                              uint64_t* bytes);
offramp_code offramp_pool_remove(offramp_client* client, const char* dpu, const char* name);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif  // OFFRAMP_H_
