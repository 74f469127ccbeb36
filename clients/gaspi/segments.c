#include "groups.h"

#define IDS 256

typedef struct {
  char* memory;  // NULL if there is no such segment.
  uint64_t bytes;
  void* bound;      // What ofg_bind gave, if the memory is the program's.
  uint64_t* sizes;  // Each rank's size, from a collective creation. NULL otherwise.
} segment;

// Adding and deleting wait for the agent, so they hold `changing` and do not block posts. Take `changing` before
// `lock`.
static pthread_mutex_t changing = PTHREAD_MUTEX_INITIALIZER, lock = PTHREAD_MUTEX_INITIALIZER;
static segment segments[IDS];
static gaspi_number_t count;

#define REQUIRE_SEGMENT(id) REQUIRE(segments[id].memory, GASPI_ERR_INV_SEG)

static void store(gaspi_segment_id_t id, segment value) {
  HOLD(&lock);
  count += (value.memory != NULL) - (segments[id].memory != NULL);
  free(segments[id].sizes);
  segments[id] = value;
}

gaspi_return_t ofg_find_local(gaspi_segment_id_t id, gaspi_offset_t offset, gaspi_size_t size, offramp_local* local) {
  HOLD(&lock);
  REQUIRE_SEGMENT(id);
  REQUIRE(offset <= segments[id].bytes && size <= segments[id].bytes - offset, GASPI_ERR_INV_LOC_OFF);
  RETURN_VALUE(local, ((offramp_local){.segment = id, .offset = offset, .bytes = size}));
}

// `memory` is the program's, or NULL for new memory.
static gaspi_return_t add(gaspi_segment_id_t id, void* memory, gaspi_size_t size) {
  REQUIRE_RUNNING();
  REQUIRE(size > 0, GASPI_ERR_INV_SEGSIZE);
  HOLD(&changing);
  REQUIRE(!segments[id].memory, GASPI_ERR_INV_SEG);
  REQUIRE(count < ofg_config.segment_max, GASPI_ERR_MANY_SEG);
  offramp_segment_options options = {.bytes = size};
  if (memory) TRY(ofg_bind(memory, size, &options.memory));
  offramp_segment_info info;
  const gaspi_return_t result = ofg_result(offramp_segment_allocate(ofg_world, id, &options, &info));
  if (result && memory) ofg_unbind(options.memory);
  if (!result) store(id, (segment){.memory = memory ? memory : info.memory, .bytes = size, .bound = options.memory});
  return result;
}

// New memory is always zeroed, which meets either policy.
PROCEDURE(segment_alloc)(gaspi_segment_id_t id, gaspi_size_t size, UNUSED gaspi_alloc_t policy) {
  return add(id, NULL, size);
}

PROCEDURE(segment_bind)
(gaspi_segment_id_t id, gaspi_pointer_t memory, gaspi_size_t size, UNUSED gaspi_memory_description_t description) {
  REQUIRE(memory, GASPI_ERR_NULLPTR);
  return add(id, memory, size);
}

PROCEDURE(segment_register)(gaspi_segment_id_t id, gaspi_rank_t rank, UNUSED gaspi_timeout_t timeout) {
  REQUIRE_RUNNING();
  REQUIRE_RANK(rank);
  TRY(ofg_find_local(id, 0, 0, &(offramp_local){0}));
  return ofg_result(offramp_segment_register(ofg_world, id, rank));
}

PROCEDURE(segment_delete)(gaspi_segment_id_t id) {
  REQUIRE_RUNNING();
  HOLD(&changing);
  REQUIRE_SEGMENT(id);
  // A send from a new segment with this id must not be mistaken for a repeat.
  ofg_purge_passive(id);
  TRY(ofg_result(offramp_segment_delete(ofg_world, id)));
  if (segments[id].bound) ofg_unbind(segments[id].bound);
  store(id, (segment){0});
  return GASPI_SUCCESS;
}

// What each rank of a group tells the others when they create segments. Their ids may differ.
typedef struct {
  uint64_t id, bytes;
  int64_t result;
} announcement;

static gaspi_return_t add_for(const ofg_channel* channel, gaspi_segment_id_t id, void* memory, gaspi_size_t size) {
  TRY(add(id, memory, size));
  gaspi_return_t result = GASPI_SUCCESS;
  for (int32_t at = 0; at < offramp_size(channel->group) && !result; at++)
    result = pgaspi_segment_register(id, channel->ranks[at], GASPI_BLOCK);
  if (result) pgaspi_segment_delete(id);
  return result;
}

static gaspi_return_t take_announcements(const ofg_channel* channel, gaspi_segment_id_t id) {
  const announcement* all = (const announcement*)channel->call.buffer;
  HOLD(&lock);
  REQUIRE_SEGMENT(id);
  uint64_t* sizes = segments[id].sizes = calloc(offramp_size(ofg_world), sizeof *sizes);
  for (int32_t at = 0; at < offramp_size(channel->group); at++) {
    const int32_t rank = channel->ranks[at];
    if (all[at].result) return ofg_fail("rank %d cannot create its segment: %s", rank, gaspi_error_str(all[at].result));
    if (sizes && all[at].id == id) sizes[rank] = all[at].bytes;
  }
  return GASPI_SUCCESS;
}

// A rank that fails still takes part, so that all fail and none waits.
static gaspi_return_t create(gaspi_segment_id_t id, void* memory, gaspi_size_t size, gaspi_group_t group,
                             gaspi_timeout_t timeout) {
  const int64_t deadline = ofg_deadline(timeout);
  ofg_channel* channel;
  TRY(ofg_acquire_channel(group, SEGMENT_CREATE, deadline, &channel));
  if (!channel->call.buffer) channel->call.own_result = add_for(channel, id, memory, size);
  const announcement own = {id, size, channel->call.own_result};
  gaspi_return_t result = ofg_allgather(channel, &own, sizeof own, id, deadline);
  if (result == GASPI_TIMEOUT || result == GASPI_ERR_ACTIVE_COLL) return ofg_release_channel(channel, result);
  if (own.result) return ofg_release_channel(channel, own.result);
  if (result || (result = take_announcements(channel, id))) pgaspi_segment_delete(id);
  return ofg_release_channel(channel, result);
}

PROCEDURE(segment_create)
(gaspi_segment_id_t id, gaspi_size_t size, gaspi_group_t group, gaspi_timeout_t timeout, UNUSED gaspi_alloc_t policy) {
  return create(id, NULL, size, group, timeout);
}

PROCEDURE(segment_use)
(gaspi_segment_id_t id, gaspi_pointer_t memory, gaspi_size_t size, gaspi_group_t group, gaspi_timeout_t timeout,
 UNUSED gaspi_memory_description_t description) {
  REQUIRE(memory, GASPI_ERR_NULLPTR);
  return create(id, memory, size, group, timeout);
}

void ofg_forget_segments(void) {
  HOLD(&changing);
  for (int id = 0; id < IDS; id++) {
    if (segments[id].bound)
      ofg_unbind(segments[id].bound);
    else if (segments[id].memory)
      offramp_free(ofg_client, segments[id].memory);
    store(id, (segment){0});
  }
}

PROCEDURE(segment_ptr)(gaspi_segment_id_t id, gaspi_pointer_t* pointer) {
  REQUIRE_RUNNING();
  HOLD(&lock);
  REQUIRE_SEGMENT(id);
  RETURN_VALUE(pointer, segments[id].memory);
}

PROCEDURE(segment_size)(gaspi_segment_id_t id, gaspi_rank_t rank, gaspi_size_t* size) {
  REQUIRE_RUNNING();
  REQUIRE_RANK(rank);
  HOLD(&lock);
  REQUIRE_SEGMENT(id);
  if (rank == offramp_rank(ofg_world)) RETURN_VALUE(size, segments[id].bytes);
  REQUIRE(segments[id].sizes && segments[id].sizes[rank], GASPI_ERR_INV_SEG);
  RETURN_VALUE(size, segments[id].sizes[rank]);
}

PROCEDURE(segment_num)(gaspi_number_t* found) {
  REQUIRE_RUNNING();
  HOLD(&lock);
  RETURN_VALUE(found, count);
}

PROCEDURE(segment_list)(gaspi_number_t room, gaspi_segment_id_t* ids) {
  REQUIRE_RUNNING();
  HOLD(&lock);
  REQUIRE(ids || count == 0, GASPI_ERR_NULLPTR);
  REQUIRE(room >= count, GASPI_ERR_INV_NUM);
  for (int id = 0; id < IDS; id++) {
    if (segments[id].memory) *ids++ = id;
  }
  return GASPI_SUCCESS;
}

PROCEDURE(segment_avail_local)(gaspi_segment_id_t* free_id) {
  REQUIRE_RUNNING();
  HOLD(&lock);
  REQUIRE(count < ofg_config.segment_max, GASPI_ERR_MANY_SEG);
  gaspi_segment_id_t id = 0;
  while (segments[id].memory) id++;
  RETURN_VALUE(free_id, id);
}
