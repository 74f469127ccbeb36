// Collectives that run on a DPU, from C. docs/c.md is the manual, and `offramp c-library` prints the flags.
//
// Any thread may call any function. The library starts no thread, and handles no signal. A child made by fork must
// connect anew: there, the handles that it inherited fail with OFFRAMP_FAILED_PRECONDITION.
#ifndef OFFRAMP_H_
#define OFFRAMP_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

// The N of libofframp.so.N. Within it, functions are only added, and structs only grow at their end.
#define OFFRAMP_ABI_VERSION 1

// As the timeout of a wait: none. As that of a call or a join: the longest that an agent keeps, which is 24.8 days.
#define OFFRAMP_FOREVER (-1)
// As the root of a receive.
#define OFFRAMP_ANY_RANK (-1)
// As the color of a split: take part, and join no group.
#define OFFRAMP_NO_COLOR (-1)

typedef struct offramp_client offramp_client;
typedef struct offramp_group offramp_group;
typedef struct offramp_request offramp_request;

// The values of these enums are those of proto/offramp/v1. docs/errors.md explains the codes.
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
  OFFRAMP_BARRIER = 1,
  OFFRAMP_ALLREDUCE,
  OFFRAMP_BROADCAST,
  OFFRAMP_REDUCE,
  OFFRAMP_ALLGATHER,
  OFFRAMP_GATHER,
  OFFRAMP_SCATTER,
  OFFRAMP_ALLTOALL,
  OFFRAMP_REDUCE_SCATTER,
  OFFRAMP_SCAN,
  OFFRAMP_EXSCAN,
  OFFRAMP_SEND,
  OFFRAMP_RECEIVE,
} offramp_collective;

typedef enum {
  OFFRAMP_I8 = 1,
  OFFRAMP_I16,
  OFFRAMP_I32,
  OFFRAMP_I64,
  OFFRAMP_U8,
  OFFRAMP_U16,
  OFFRAMP_U32,
  OFFRAMP_U64,
  OFFRAMP_F16,
  OFFRAMP_BF16,
  OFFRAMP_F32,
  OFFRAMP_F64,
} offramp_type;

// 0 means a sum too. docs/numerics.md has the rules.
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

// Errors. These describe the last failure that a function returned to this thread, and last until the next.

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

// Zeroed and aligned to a page. A rank that is not direct copies any other memory. It waits for the agent, so allocate
// once and reuse.
offramp_code offramp_allocate(offramp_client* client, size_t bytes, void** memory);
// Fails with OFFRAMP_FAILED_PRECONDITION while a request uses it, and with OFFRAMP_INVALID_ARGUMENT if it is not ours.
offramp_code offramp_free(offramp_client* client, void* memory);
// Whether all those bytes lie in one allocation, so that a call would not copy them.
bool offramp_is_shared(offramp_client* client, const void* memory, size_t bytes);
// Promises that those bytes keep their pages until offramp_deregister, so that RDMA pins them once and not for each
// call. They must not overlap an allocation, or other registered bytes. It waits for nobody.
offramp_code offramp_register(offramp_client* client, void* memory, size_t bytes);
// Fails as offramp_free does.
offramp_code offramp_deregister(offramp_client* client, void* memory);

// Groups.

// Zero or NULL gives a field its default.
typedef struct {
  const char* name;        // "world"
  int32_t rank, size;      // With a size of 0, both are the launcher's.
  const char* job;         // The launcher's.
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
// As MPI_Comm_create_group: the `count` ranks of `group` that `ranks` lists form a group, in that order. Only they call
// this, and it takes no turn among the group's calls. NULL means all, in the old order. Calls meet when `ranks` and
// `tag` are equal, so use a tag only once with the same ranks. If one rank is over a limit, all get a refusal.
offramp_code offramp_create_group(offramp_group* group, const int32_t* ranks, int32_t count, uint64_t tag,
                                  int64_t timeout_ms, offramp_request** request);
// After a failure: the result holds a group of the ranks that are not lost, all of which must call this. Without a
// quorum it fails with OFFRAMP_PEER_LOST, so that only one side of a partition goes on.
offramp_code offramp_shrink(offramp_group* group, int64_t timeout_ms, offramp_request** request);
// The same, but if every survivor calls this one no quorum is needed, and each side of a partition can go on.
offramp_code offramp_shrink_allow_minority(offramp_group* group, int64_t timeout_ms, offramp_request** request);
// Ends the group on every rank, and waits for nobody. Pending and later calls fail with OFFRAMP_ABORTED.
void offramp_abort(offramp_group* group, const char* reason);
// Gives up the membership and the handle, and waits for nobody. Pending requests fail, and must still be waited for.
void offramp_leave(offramp_group* group);

int32_t offramp_rank(const offramp_group* group);
int32_t offramp_size(const offramp_group* group);
// HOST:PORT of this rank's agent. Ranks that can talk by other means can make it the rendezvous of another group.
const char* offramp_group_address(const offramp_group* group);
// How this rank's data reaches its engine: "rdma", "tcp", "dma" in a lab, or "local" if its own agent runs the calls.
const char* offramp_group_link(const offramp_group* group);
// NULL if this rank is direct: its calls go straight to its DPU. Else why they go through the host's agent.
const char* offramp_why_not_direct(const offramp_group* group);
// False once this rank's session has ended, or a direct rank has lost its DPU, as far as the client has heard.
bool offramp_is_connected(const offramp_group* group);
// The name of a rank's node, where its program runs, and where its collectives do. NULL or 0 if there is no such rank.
const char* offramp_member_node(const offramp_group* group, int32_t rank);
offramp_side offramp_member_side(const offramp_group* group, int32_t rank);
offramp_side offramp_member_executed_on(const offramp_group* group, int32_t rank);

// Calls.

// docs/api.md gives each collective's buffers. Counts are in elements. Zero or NULL gives a field its default.
typedef struct {
  offramp_collective collective;
  offramp_type type;
  offramp_op op;
  int32_t root;  // Or the other rank of a send or a receive.
  const void* buffer;
  uint64_t count;  // Of all of `buffer`.
  void* into;      // NULL works in place, and writes `buffer`. So an empty `into` needs some other address.
  uint64_t into_count;
  const uint64_t* counts;          // One for each rank, if blocks are uneven.
  const uint64_t* receive_counts;  // Of an alltoall, if they differ from `counts`.
  uint32_t tag;
  int32_t reproducible;  // 1 or -1 overrides the group's default with yes or no.
  int64_t timeout_ms;
  const char* algorithm;
} offramp_call;

// The call is under way when this returns. Leave its buffers alone until the request has finished; the struct and
// its counts are free at once. On failure there is no request, but a collective has taken its turn, and fails on all.
offramp_code offramp_start_sized(offramp_group* group, size_t call_bytes, const offramp_call* call,
                                 offramp_request** request);
static inline offramp_code offramp_start(offramp_group* group, const offramp_call* call, offramp_request** request) {
  return offramp_start_sized(group, sizeof(offramp_call), call, request);
}
// Takes the turn of a collective that the caller cannot make, so that it fails on the other ranks too.
void offramp_refuse(offramp_group* group, offramp_collective collective, offramp_code code, const char* message);

// Requests.

typedef struct {
  offramp_group* group;  // Of a join, a split or a shrink. NULL after a split with no color.
  offramp_side executed_on;
  int32_t sender;  // Of a receive.
  uint64_t count;  // The elements of this rank's result.
  uint64_t reserved[5];
} offramp_result;

// Sleeps until the request has finished, and returns how it did. That frees the request, and is when a result is copied
// to memory that is not shared. After `timeout_us` it returns OFFRAMP_PENDING, and the request stands. `result` may be
// NULL. One thread at a time may wait for a request. An agent that dies or falls silent fails the request.
offramp_code offramp_wait(offramp_request* request, int64_t timeout_us, offramp_result* result);
// A wait with a timeout of 0.
offramp_code offramp_test(offramp_request* request, offramp_result* result);
// Sleeps until one of a client's requests has finished, and returns its index, or -1 after `timeout_us`. It frees
// nothing: test that request next. NULL entries are skipped.
ptrdiff_t offramp_wait_any(offramp_request* const* requests, size_t count, int64_t timeout_us);
// Asks the agent to stop, which ends a call's group. The request must still be waited for.
void offramp_cancel(offramp_request* request);

// For an event loop: call offramp_progress, test your requests, poll this descriptor for reading, and repeat. Poll for
// a second at most, so that a silent agent is noticed. The descriptor stays the client's. -1 if none can be made.
int offramp_descriptor(offramp_client* client);
void offramp_progress(offramp_client* client);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif  // OFFRAMP_H_
