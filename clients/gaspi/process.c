// Starting, stopping, and the health of the other ranks.
#include <stdio.h>

#include "groups.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static offramp_request* joining;
// True after gaspi_proc_init has timed out, until a repeat succeeds or fails.
static bool starting;

static gaspi_return_t start_joining(void) {
  // A program may start again after gaspi_proc_term, while a slower rank is still in the old group.
  static unsigned starts;
  char name[32], rendezvous[256];
  snprintf(name, sizeof name, "gaspi-%u", starts);
  offramp_join_options options = {.name = name, .placement = OFFRAMP_PLACE_ANY, .call_timeout_ms = OFFRAMP_FOREVER};
  offramp_client* client = NULL;
  const gaspi_return_t connected = ofg_result(offramp_connect(NULL, &client));
  gaspi_return_t result = ofg_ask_mpi(connected ? NULL : client, &options, rendezvous);
  TRY(connected);
  if (!result && offramp_join(client, &options, &joining))
    result = ofg_fail("cannot join; was the program started with `offramp run`? %s", offramp_error_message());
  if (result) {
    offramp_close(client);
    return result;
  }
  starts++;
  ofg_client = client;
  return GASPI_SUCCESS;
}

static gaspi_return_t finish_joining(int64_t deadline) {
  if (!joining) return GASPI_SUCCESS;
  offramp_result joined;
  TRY(ofg_finish_by(&joining, deadline, &joined));
  ofg_world = joined.group;
  return GASPI_SUCCESS;
}

// Many programs end without gaspi_proc_term. Unless it has failed, such a rank must not count as lost.
static void leave_at_exit(int status, UNUSED void* nothing) {
  if (status == 0 && ofg_running) offramp_disconnect(ofg_client);
}

static void watch_exit(void) { on_exit(leave_at_exit, NULL); }

PROCEDURE(proc_init)(gaspi_timeout_t timeout) {
  const int64_t deadline = ofg_deadline(timeout);
  HOLD(&lock);
  REQUIRE(!ofg_running, GASPI_ERR_INITED);
  if (!starting) TRY(start_joining());
  const gaspi_return_t result = finish_joining(deadline) ?: ofg_make_group_all(deadline);
  starting = result == GASPI_TIMEOUT;
  if (result && !starting) {
    offramp_disconnect(ofg_client);
    ofg_forget_groups();
  }
  TRY(result);
  ofg_config.network = strcmp(offramp_group_link(ofg_world), "rdma") == 0 ? GASPI_ROCE : GASPI_ETHERNET;
  ofg_make_queues();
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_exit);
  ofg_running = true;
  return GASPI_SUCCESS;
}

PROCEDURE(proc_term)(UNUSED gaspi_timeout_t timeout) {
  HOLD(&lock);
  REQUIRE_RUNNING();
  ofg_running = false;
  ofg_purge_passive(OFG_EVERY_SEGMENT);
  offramp_disconnect(ofg_client);
  ofg_forget_groups();
  ofg_forget_segments();
  return GASPI_SUCCESS;
}

PROCEDURE(initialized)(gaspi_number_t* initialized) { RETURN_VALUE(initialized, ofg_running); }

PROCEDURE(proc_rank)(gaspi_rank_t* rank) {
  REQUIRE_RUNNING();
  RETURN_VALUE(rank, offramp_rank(ofg_world));
}

PROCEDURE(proc_num)(gaspi_rank_t* count) {
  REQUIRE_RUNNING();
  RETURN_VALUE(count, offramp_size(ofg_world));
}

// Counts the ranks below `end` that are on this rank's machine.
static gaspi_rank_t count_local(int32_t end) {
  const int32_t own = offramp_rank(ofg_world);
  gaspi_rank_t count = 0;
  for (int32_t rank = 0; rank < end; rank++) {
    count += offramp_member_side(ofg_world, rank) == offramp_member_side(ofg_world, own) &&
             strcmp(offramp_member_node(ofg_world, rank), offramp_member_node(ofg_world, own)) == 0;
  }
  return count;
}

PROCEDURE(proc_local_rank)(gaspi_rank_t* rank) {
  REQUIRE_RUNNING();
  RETURN_VALUE(rank, count_local(offramp_rank(ofg_world)));
}

PROCEDURE(proc_local_num)(gaspi_rank_t* count) {
  REQUIRE_RUNNING();
  RETURN_VALUE(count, count_local(offramp_size(ofg_world)));
}

PROCEDURE(state_vec_get)(gaspi_state_vector_t states) {
  REQUIRE_RUNNING();
  REQUIRE(states, GASPI_ERR_NULLPTR);
  const int32_t size = offramp_size(ofg_world);
  offramp_rank_health health[size];
  TRY(ofg_result(offramp_health(ofg_world, health)));
  for (int32_t rank = 0; rank < size; rank++)
    states[rank] = health[rank] == OFFRAMP_RANK_LOST ? GASPI_STATE_CORRUPT : GASPI_STATE_HEALTHY;
  return GASPI_SUCCESS;
}

PROCEDURE(state_vec_lend)(gaspi_state_vector_t* states) {
  // For the most ranks that a group may have.
  static gaspi_state_t own[4096];
  TRY(pgaspi_state_vec_get(own));
  RETURN_VALUE(states, own);
}

PROCEDURE(proc_ping)(gaspi_rank_t rank, UNUSED gaspi_timeout_t timeout) {
  REQUIRE_RUNNING();
  REQUIRE_RANK(rank);
  offramp_rank_health health[offramp_size(ofg_world)];
  TRY(ofg_result(offramp_health(ofg_world, health)));
  if (health[rank] == OFFRAMP_RANK_HEALTHY) return GASPI_SUCCESS;
  return ofg_fail("rank %d %s", rank, health[rank] == OFFRAMP_RANK_LOST ? "is lost" : "has terminated");
}

// The engines connect when they first need to, and close idle links, so these two only check their argument.
PROCEDURE(connect)(gaspi_rank_t rank, UNUSED gaspi_timeout_t timeout) {
  REQUIRE_RUNNING();
  REQUIRE_RANK(rank);
  return GASPI_SUCCESS;
}

PROCEDURE(disconnect)(gaspi_rank_t rank, gaspi_timeout_t timeout) { return pgaspi_connect(rank, timeout); }

PROCEDURE(proc_kill)(UNUSED gaspi_rank_t rank, UNUSED gaspi_timeout_t timeout) {
  return ofg_fail("gaspi_proc_kill is not supported; end the job with `offramp kill`");
}

PROCEDURE(numa_socket)(UNUSED unsigned char* socket) { return ofg_fail("gaspi_numa_socket is not supported"); }

PROCEDURE(set_socket_affinity)(UNUSED unsigned char socket) {
  return ofg_fail("gaspi_set_socket_affinity is not supported; start the program with numactl");
}
