#include "groups.h"

#include <search.h>

typedef struct {
  int32_t* ranks;  // Ascending, with room for all. NULL if there is no such group.
  int32_t count;
  enum { OPEN, COMMITTING, COMMITTED } state;
  ofg_channel channels[KINDS];
} gaspi_group;

// Protects everything except the channels. Lock order: a channel first, then this lock.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static gaspi_group groups[MAX_GROUPS] = {
    [0 ... MAX_GROUPS - 1].channels = {[0 ... KINDS - 1].lock = PTHREAD_MUTEX_INITIALIZER}};

#define REQUIRE_GROUP(id) REQUIRE((id) < MAX_GROUPS && groups[id].ranks, GASPI_ERR_INV_GROUP)

// The channels of a group that was deleted during its commit. The other members may still join them, so the next commit
// of the same ranks reuses them.
typedef struct unfinished {
  struct unfinished* next;
  offramp_group* groups[KINDS];
  offramp_request* forming[KINDS];
} unfinished;

// Counts the commits of each set of ranks. Members agree on this count even if their group ids differ, so the tags of
// offramp_create_group are made from it.
typedef struct {
  uint64_t hash, commits;
  unfinished* oldest;
} rank_set;
static void* rank_sets;

static int compare_sets(const void* a, const void* b) { return memcmp(a, b, sizeof(uint64_t)); }

static rank_set* find_set(const gaspi_group* group) {
  rank_set* fresh = malloc(sizeof *fresh);
  if (!fresh) return NULL;
  // FNV-1a.
  *fresh = (rank_set){.hash = 0xcbf29ce484222325};
  for (int32_t at = 0; at < group->count; at++) fresh->hash = (fresh->hash ^ group->ranks[at]) * 0x100000001b3;
  rank_set** found = tsearch(fresh, &rank_sets, compare_sets);
  if (!found || *found != fresh) free(fresh);
  return found ? *found : NULL;
}

static void free_set(void* set) {
  for (unfinished *one = ((rank_set*)set)->oldest, *next; one; one = next) next = one->next, free(one);
  free(set);
}

// Returns the rank's index, or the index at which to insert it.
static int32_t place_of(const gaspi_group* group, int32_t rank) {
  int32_t at = group->count;
  while (at > 0 && group->ranks[at - 1] >= rank) at--;
  return at;
}

static bool has_rank(const gaspi_group* group, int32_t rank) {
  const int32_t at = place_of(group, rank);
  return at < group->count && group->ranks[at] == rank;
}

static gaspi_return_t make_empty(gaspi_group* group) {
  group->count = 0;
  group->state = OPEN;
  return (group->ranks = calloc(offramp_size(ofg_world), sizeof *group->ranks)) ? GASPI_SUCCESS : GASPI_ERR_MEMALLOC;
}

PROCEDURE(group_create)(gaspi_group_t* made) {
  REQUIRE_RUNNING();
  REQUIRE(made, GASPI_ERR_NULLPTR);
  HOLD(&lock);
  for (gaspi_group_t id = 0; id < ofg_config.group_max; id++) {
    if (!groups[id].ranks) return make_empty(&groups[*made = id]);
  }
  return GASPI_ERR_MANY_GRP;
}

PROCEDURE(group_add)(gaspi_group_t id, gaspi_rank_t rank) {
  REQUIRE_RUNNING();
  REQUIRE_RANK(rank);
  HOLD(&lock);
  REQUIRE_GROUP(id);
  gaspi_group* group = &groups[id];
  REQUIRE(group->state == OPEN, GASPI_ERR_INV_GROUP);
  REQUIRE(!has_rank(group, rank), GASPI_ERR_INV_RANK);
  const int32_t at = place_of(group, rank);
  memmove(&group->ranks[at + 1], &group->ranks[at], (group->count++ - at) * sizeof *group->ranks);
  group->ranks[at] = rank;
  return GASPI_SUCCESS;
}

// Starts creating every channel at once, so that the other members need no further call from this rank. A collective
// can then start, and copy its input, on its first call.
static gaspi_return_t start_commit(gaspi_group_t id) {
  HOLD(&lock);
  REQUIRE_GROUP(id);
  gaspi_group* group = &groups[id];
  if (group->state != OPEN) return GASPI_SUCCESS;
  REQUIRE(has_rank(group, offramp_rank(ofg_world)), GASPI_ERR_INV_GROUP);
  rank_set* set = find_set(group);
  REQUIRE(set, GASPI_ERR_MEMALLOC);
  group->state = COMMITTING;
  unfinished* const earlier = set->oldest;
  const uint64_t first_tag = earlier ? 0 : KINDS * set->commits++;
  for (ofg_kind kind = 0; kind < KINDS; kind++) {
    ofg_channel* channel = &group->channels[kind];
    channel->ranks = group->ranks;
    if (earlier) {
      channel->group = earlier->groups[kind];
      channel->forming = earlier->forming[kind];
    } else if (id == GASPI_GROUP_ALL && kind == BARRIER) {
      channel->group = ofg_world;
    } else {
      TRY(ofg_result(offramp_create_group(ofg_world, group->ranks, group->count, first_tag + kind, OFFRAMP_FOREVER,
                                          &channel->forming)));
    }
  }
  if (earlier) set->oldest = earlier->next;
  free(earlier);
  return GASPI_SUCCESS;
}

// The caller holds the barrier's channel. No other is used until the group is committed.
static gaspi_return_t finish_commit(gaspi_group_t id, int64_t deadline) {
  for (ofg_kind kind = 0; kind < KINDS; kind++) {
    ofg_channel* channel = &groups[id].channels[kind];
    if (channel->group) continue;
    REQUIRE(channel->forming, ofg_fail("an earlier commit of this group has failed"));
    offramp_result formed;
    TRY(ofg_finish_by(&channel->forming, deadline, &formed));
    channel->group = formed.group;
  }
  HOLD(&lock);
  groups[id].state = COMMITTED;
  return GASPI_SUCCESS;
}

static gaspi_return_t commit(gaspi_group_t id, int64_t deadline) {
  pthread_mutex_t* const channel = &groups[id].channels[BARRIER].lock;
  REQUIRE(ofg_lock_by(channel, deadline), GASPI_TIMEOUT);
  const gaspi_return_t result = start_commit(id) ?: finish_commit(id, deadline);
  pthread_mutex_unlock(channel);
  return result;
}

PROCEDURE(group_commit)(gaspi_group_t id, gaspi_timeout_t timeout) {
  REQUIRE_RUNNING();
  REQUIRE(id < MAX_GROUPS, GASPI_ERR_INV_GROUP);
  return commit(id, ofg_deadline(timeout));
}

static gaspi_return_t list_all(gaspi_group* all) {
  HOLD(&lock);
  if (all->ranks) return GASPI_SUCCESS;
  TRY(make_empty(all));
  for (; all->count < offramp_size(ofg_world); all->count++) all->ranks[all->count] = all->count;
  return GASPI_SUCCESS;
}

gaspi_return_t ofg_make_group_all(int64_t deadline) {
  return list_all(&groups[GASPI_GROUP_ALL]) ?: commit(GASPI_GROUP_ALL, deadline);
}

static bool is_committed(gaspi_group_t id) {
  HOLD(&lock);
  return groups[id].ranks && groups[id].state == COMMITTED;
}

gaspi_return_t ofg_acquire_channel(gaspi_group_t id, ofg_kind kind, int64_t deadline, ofg_channel** acquired) {
  REQUIRE_RUNNING();
  REQUIRE(id < MAX_GROUPS, GASPI_ERR_INV_GROUP);
  ofg_channel* channel = *acquired = &groups[id].channels[kind];
  REQUIRE(ofg_lock_by(&channel->lock, deadline), GASPI_TIMEOUT);
  if (is_committed(id)) return GASPI_SUCCESS;
  pthread_mutex_unlock(&channel->lock);
  return GASPI_ERR_INV_GROUP;
}

static void end_call(ofg_channel* channel) {
  free(channel->call.buffer);
  memset(&channel->call, 0, sizeof channel->call);
}

gaspi_return_t ofg_release_channel(ofg_channel* channel, gaspi_return_t result) {
  if (result != GASPI_TIMEOUT && result != GASPI_ERR_ACTIVE_COLL) end_call(channel);
  pthread_mutex_unlock(&channel->lock);
  return result;
}

static void close_channel(ofg_channel* channel) {
  if (channel->group != ofg_world) offramp_leave(channel->group);
  if (channel->call.request) offramp_wait(channel->call.request, OFFRAMP_FOREVER, NULL);
  end_call(channel);
  channel->group = NULL;
  channel->forming = NULL;
}

static gaspi_return_t save_unfinished(gaspi_group* group) {
  rank_set* set = find_set(group);
  REQUIRE(set, GASPI_ERR_MEMALLOC);
  unfinished** last = &set->oldest;
  while (*last) last = &(*last)->next;
  REQUIRE(*last = calloc(1, sizeof **last), GASPI_ERR_MEMALLOC);
  for (ofg_kind kind = 0; kind < KINDS; kind++) {
    ofg_channel* channel = &group->channels[kind];
    (*last)->groups[kind] = channel->group;
    (*last)->forming[kind] = channel->forming;
    channel->group = NULL;
    channel->forming = NULL;
  }
  return GASPI_SUCCESS;
}

// The caller holds every channel.
static gaspi_return_t erase(gaspi_group_t id) {
  {
    HOLD(&lock);
    REQUIRE_GROUP(id);
    if (groups[id].state == COMMITTING && ofg_running) TRY(save_unfinished(&groups[id]));
    free(groups[id].ranks);
    groups[id].ranks = NULL;
  }
  for (ofg_kind kind = KINDS; kind-- > 0;) close_channel(&groups[id].channels[kind]);
  return GASPI_SUCCESS;
}

static gaspi_return_t delete_by(gaspi_group_t id, int64_t deadline) {
  ofg_channel* channels = groups[id].channels;
  int locked = 0;
  while (locked < KINDS && ofg_lock_by(&channels[locked].lock, deadline)) locked++;
  const gaspi_return_t result = locked == KINDS ? erase(id) : GASPI_ERR_ACTIVE_COLL;
  while (locked > 0) pthread_mutex_unlock(&channels[--locked].lock);
  return result;
}

PROCEDURE(group_delete)(gaspi_group_t id) {
  REQUIRE_RUNNING();
  REQUIRE(id != GASPI_GROUP_ALL && id < MAX_GROUPS, GASPI_ERR_INV_GROUP);
  return delete_by(id, ofg_deadline(GASPI_TEST));
}

// The client has disconnected, so no thread waits in a channel for long.
void ofg_forget_groups(void) {
  for (gaspi_group_t id = 0; id < MAX_GROUPS; id++) delete_by(id, OFFRAMP_FOREVER);
  HOLD(&lock);
  tdestroy(rank_sets, free_set);
  rank_sets = NULL;
}

PROCEDURE(group_num)(gaspi_number_t* count) {
  REQUIRE_RUNNING();
  HOLD(&lock);
  gaspi_number_t found = 0;
  for (int id = 0; id < MAX_GROUPS; id++) found += groups[id].ranks != NULL;
  RETURN_VALUE(count, found);
}

PROCEDURE(group_size)(gaspi_group_t id, gaspi_number_t* size) {
  REQUIRE_RUNNING();
  HOLD(&lock);
  REQUIRE_GROUP(id);
  RETURN_VALUE(size, groups[id].count);
}

PROCEDURE(group_ranks)(gaspi_group_t id, gaspi_rank_t* ranks) {
  REQUIRE_RUNNING();
  REQUIRE(ranks, GASPI_ERR_NULLPTR);
  HOLD(&lock);
  REQUIRE_GROUP(id);
  for (int32_t at = 0; at < groups[id].count; at++) ranks[at] = groups[id].ranks[at];
  return GASPI_SUCCESS;
}
