// One of three ranks of a scenario, which is named by the first argument and asserts for itself.
#include <GASPI_Ext.h>
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(expected, call)                                                         \
  do {                                                                                 \
    const gaspi_return_t found = (call);                                               \
    if (found == (expected)) break;                                                    \
    fprintf(stderr, "rank %d, line %d: %s\n", rank, __LINE__, gaspi_error_str(found)); \
    exit(1);                                                                           \
  } while (0)
#define OK(call) EXPECT(GASPI_SUCCESS, call)
#define POLL(call)                                        \
  do {                                                    \
    gaspi_return_t last;                                  \
    while ((last = (call)) == GASPI_TIMEOUT) usleep(500); \
    OK(last);                                             \
  } while (0)
// What a getter gives.
#define GET(type, getter, ...)                    \
  ({                                              \
    type got;                                     \
    OK(getter(__VA_ARGS__ __VA_OPT__(, ) & got)); \
    got;                                          \
  })
#define ALL GASPI_GROUP_ALL
#define BLOCK GASPI_BLOCK

static gaspi_rank_t rank, size, next, previous;

static gaspi_return_t add_short(gaspi_const_pointer_t one, gaspi_const_pointer_t two, gaspi_pointer_t result,
                                gaspi_reduce_state_t state, gaspi_timeout_t timeout) {
  assert(state == &rank && timeout == BLOCK);
  *(int*)result = *(const int*)one + *(const int*)two;
  return GASPI_SUCCESS;
}

// As the standard's header has them, where GPI-2's differs.
static void standard(void) {
  int one = 1, sum;
  OK(gaspi_allreduce_user(&one, &sum, 1, sizeof one, add_short, &rank, ALL, BLOCK));
  gaspi_state_vector_t states = NULL;
  OK(gaspi_state_vec_get(&states));
  assert(sum == 3 && states[0] == GASPI_STATE_HEALTHY && states[2] == GASPI_STATE_HEALTHY);
}

// As a tracer would.
#include <PGASPI.h>
static _Atomic int barriers;
gaspi_return_t gaspi_barrier(gaspi_group_t group, gaspi_timeout_t timeout) {
  barriers++;
  return pgaspi_barrier(group, timeout);
}

static void barrier(void) { OK(gaspi_barrier(ALL, BLOCK)); }

static long* create(gaspi_segment_id_t id, gaspi_size_t bytes) {
  OK(gaspi_segment_create(id, bytes, ALL, BLOCK, GASPI_MEM_INITIALIZED));
  return GET(gaspi_pointer_t, gaspi_segment_ptr, id);
}

static gaspi_notification_t take(gaspi_segment_id_t segment, gaspi_notification_id_t id) {
  gaspi_notification_id_t first;
  OK(gaspi_notify_waitsome(segment, id, 1, &first, BLOCK));
  assert(first == id);
  return GET(gaspi_notification_t, gaspi_notify_reset, segment, id);
}

static gaspi_group_t group_of(gaspi_rank_t one, gaspi_rank_t other) {
  const gaspi_group_t group = GET(gaspi_group_t, gaspi_group_create);
  OK(gaspi_group_add(group, one));
  OK(gaspi_group_add(group, other));
  return group;
}

static void transfers(void) {
  long* words = create(0, 1 << 20);
  for (int at = 0; at < 4; at++) words[at] = 100 * rank + at;
  OK(gaspi_statistic_verbosity_level(1));
  barrier();
  gaspi_segment_id_t zeros[] = {0, 0};
  gaspi_offset_t from[] = {24, 8}, written[] = {96, 104}, listed[] = {112, 120}, read[] = {176, 184},
                 last[] = {192, 200};
  gaspi_size_t sizes[] = {8, 8};
  OK(gaspi_write(0, 0, next, 0, 80, 8, 0, BLOCK));
  OK(gaspi_write_list(2, zeros, from, next, zeros, written, sizes, 0, BLOCK));
  OK(gaspi_notify(0, next, 65535, 7, 0, BLOCK));
  OK(gaspi_write_notify(0, 16, next, 0, 88, 8, 1, 0xffffffff, 1, GASPI_TEST));
  OK(gaspi_write_list_notify(2, zeros, from, next, zeros, listed, sizes, 0, 2, 9, 1, BLOCK));
  OK(gaspi_write_notify(0, 0, rank, 0, 0, 0, 5, 3, 1, BLOCK));
  OK(gaspi_read(0, 160, next, 0, 0, 8, 2, BLOCK));
  OK(gaspi_read_list(2, zeros, read, next, zeros, from, sizes, 2, BLOCK));
  OK(gaspi_read_notify(0, 168, next, 0, 16, 8, 3, 3, BLOCK));
  OK(gaspi_read_list_notify(2, zeros, last, next, zeros, from, sizes, 0, 4, 3, BLOCK));
  assert(GET(gaspi_number_t, gaspi_queue_size, 0) == 4);
  OK(gaspi_wait(2, BLOCK));
  assert(take(0, 65535) == 7 && take(0, 1) == 0xffffffff && take(0, 2) == 9 && take(0, 5) == 3);
  assert(take(0, 3) == 1 && take(0, 4) == 1 && GET(gaspi_notification_t, gaspi_notify_reset, 0, 4) == 0);
  const int order[] = {0, 2, 3, 1, 3, 1};
  for (int at = 0; at < 6; at++) {
    assert(words[10 + at] == 100 * previous + order[at] && words[20 + at] == 100 * next + order[at]);
  }
  for (int queue = 0; queue < 4; queue++) POLL(gaspi_wait(queue, GASPI_TEST));
  assert(GET(gaspi_number_t, gaspi_queue_size, 0) == 0);
  assert(GET(gaspi_number_t, gaspi_statistic_counter_get, 0, 0) == 6);
  assert(GET(unsigned long, gaspi_statistic_counter_get, 3, 0) == 48);

  // With no notification, a wait and a collective make a write visible.
  memset(words + 1024, rank + 1, 1 << 18);
  OK(gaspi_write(0, 8192, next, 0, 1 << 19, 1 << 18, 0, BLOCK));
  OK(gaspi_wait(0, BLOCK));
  OK(gaspi_allreduce(words, &(long){0}, 1, GASPI_OP_MAX, GASPI_TYPE_LONG, ALL, BLOCK));
  assert(((char*)words)[(3 << 18) - 1] == previous + 1);

  const gaspi_queue_id_t queue = ({
    gaspi_queue_id_t made;
    OK(gaspi_queue_create(&made, BLOCK));
    made;
  });
  assert(GET(gaspi_number_t, gaspi_queue_num) == 9);
  for (unsigned left = GET(gaspi_number_t, gaspi_queue_size_max); left > 0; left--)
    OK(gaspi_notify(0, next, 6, 1, queue, BLOCK));
  EXPECT(GASPI_QUEUE_FULL, gaspi_write(0, 0, next, 0, 80, 8, queue, BLOCK));
  OK(gaspi_queue_purge(queue, BLOCK));
  OK(gaspi_write(0, 0, next, 0, 80, 8, queue, BLOCK));
  OK(gaspi_queue_delete(queue));
  EXPECT(GASPI_ERR_INV_QUEUE, gaspi_wait(queue, BLOCK));
}

static void segments(void) {
  // Ids and sizes may differ between ranks.
  long* own = create(10 + rank, 8 * (rank + 2));
  long* outer = create(255, 4096 * (rank + 1));
  assert(GET(gaspi_size_t, gaspi_segment_size, 255, next) == 4096u * (next + 1));
  OK(gaspi_segment_use(1, outer + 3, 8, ALL, BLOCK, 0));
  own[0] = rank + 50;
  OK(gaspi_write_notify(10 + rank, 0, next, 10 + next, 8, 8, 0, 1, 0, BLOCK));
  OK(gaspi_write_notify(10 + rank, 0, next, 1, 0, 8, 0, 1, 0, BLOCK));
  assert(take(10 + rank, 0) && own[1] == previous + 50 && take(1, 0) && outer[3] == previous + 50);
  OK(gaspi_wait(0, BLOCK));
  gaspi_segment_id_t ids[3];
  OK(gaspi_segment_list(GET(gaspi_number_t, gaspi_segment_num), ids));
  assert(ids[0] == 1 && ids[1] == 10 + rank && ids[2] == 255);

  OK(gaspi_segment_alloc(2, 8, GASPI_ALLOC_DEFAULT));
  OK(gaspi_segment_register(2, previous, BLOCK));
  barrier();
  OK(gaspi_read(2, 0, next, 2, 0, 8, 0, BLOCK));
  OK(gaspi_wait(0, BLOCK));
  OK(gaspi_read(2, 0, previous, 2, 0, 8, 0, BLOCK));
  EXPECT(GASPI_ERROR, gaspi_wait(0, BLOCK));
  barrier();
  OK(gaspi_segment_delete(2));

  // One rank's failure fails all, and leaves nothing.
  EXPECT(rank == 1 ? GASPI_ERR_INV_SEGSIZE : GASPI_ERROR, gaspi_segment_create(2, rank == 1 ? 0 : 8, ALL, BLOCK, 0));
  EXPECT(GASPI_ERR_INV_SEG, gaspi_segment_create(255, 8, ALL, BLOCK, 0));
  assert(GET(gaspi_number_t, gaspi_segment_num) == 3 && outer[3] == previous + 50);
  assert(*create(2, 8) == 0);
}

static void binding(void) {
  enum { BYTES = 1 << 20, LAST = BYTES / 8 - 1 };
  long *block = malloc(BYTES), *aligned = aligned_alloc(256, BYTES + 256);
  long* pages = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  long* const buffers[] = {block, aligned, pages};
  for (int round = 0; round < 6; round++) {
    long* const words = buffers[round % 3];
    words[0] = 10 * round + rank;
    OK(gaspi_segment_use(0, words, BYTES, ALL, BLOCK, 0));
    OK(gaspi_segment_use(1, words + LAST, 8, ALL, BLOCK, 0));
    assert(GET(gaspi_pointer_t, gaspi_segment_ptr, 0) == words);
    words[1] = -round;
    OK(gaspi_write(0, 8, next, 0, 16, 8, 0, BLOCK));
    OK(gaspi_write_notify(0, 0, next, 1, 0, 8, 0, 1, 0, BLOCK));
    assert(take(1, 0) && words[LAST] == 10 * round + previous);
    OK(gaspi_wait(0, BLOCK));
    for (int id = 0; id < 2; id++) OK(gaspi_segment_delete(id));
    // It is private again, and has kept its contents.
    if (fork() == 0) _exit(words[2]++ != -round);
    int status;
    assert(wait(&status) > 0 && status == 0 && words[2] == -round);
  }
  // Memory that has taken the place of a freed buffer is left alone.
  OK(gaspi_segment_bind(0, pages, BYTES, 0));
  mmap(pages, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  EXPECT(GASPI_ERROR, gaspi_segment_bind(1, pages, BYTES, 0));
  OK(gaspi_segment_delete(0));
  if (fork() == 0) _exit(pages[0] = 7);
  assert(wait(NULL) > 0 && pages[0] == 7);
  EXPECT(GASPI_ERROR, gaspi_segment_bind(0, block, BYTES / 2, 0));
  EXPECT(GASPI_ERROR, gaspi_segment_bind(0, block, -8ul, 0));
  OK(gaspi_segment_bind(0, block, BYTES, 0));
  free(block);
}

// Fails with a timeout on every other call, as the standard lets it.
static gaspi_return_t append(gaspi_pointer_t one, gaspi_pointer_t two, gaspi_pointer_t result,
                             gaspi_reduce_state_t calls, gaspi_number_t num, gaspi_size_t element_size,
                             gaspi_timeout_t timeout) {
  assert(element_size == sizeof(long) && timeout == GASPI_TEST);
  if (++*(int*)calls % 2) return GASPI_TIMEOUT;
  for (unsigned at = 0; at < num; at++) ((long*)result)[at] = 10 * ((long*)one)[at] + ((long*)two)[at];
  return GASPI_SUCCESS;
}

static void collectives(void) {
#define REDUCE(type, name, scale)                                                     \
  for (gaspi_operation_t op = GASPI_OP_MIN; op <= GASPI_OP_SUM; op++) {               \
    type in[255] = {[254] = (type)(scale) * (rank + 1)}, out[255];                    \
    OK(gaspi_allreduce(in, out, 255, op, GASPI_TYPE_##name, ALL, BLOCK));             \
    const int rises = (type)(scale) > 0, times[] = {rises ? 1 : 3, rises ? 3 : 1, 6}; \
    assert(out[0] == 0 && out[254] == (type)(scale)*times[op]);                       \
  }
  REDUCE(int, INT, -5)
  REDUCE(unsigned, UINT, 1u << 30)
  REDUCE(long, LONG, -(1l << 40))
  REDUCE(unsigned long, ULONG, 1ul << 62)
  REDUCE(float, FLOAT, -0.25)
  REDUCE(double, DOUBLE, 0.125)
  long digits[] = {rank + 1, 9 - rank};
  int calls = 0;
  POLL(gaspi_allreduce_user(digits, digits, 2, sizeof(long), append, &calls, ALL, GASPI_TEST));
  assert(digits[0] == 123 && digits[1] == 987 && calls == 4);

  // Members need not agree on a group's id, and the same ranks may form one again.
  if (rank == 2) group_of(0, 1);
  for (int round = 0; round < 2 && rank != 1; round++) {
    const gaspi_group_t group = group_of(2, 0);
    EXPECT(GASPI_ERR_INV_GROUP, gaspi_barrier(group, BLOCK));
    POLL(gaspi_group_commit(group, GASPI_TEST));
    gaspi_rank_t members[2];
    OK(gaspi_group_ranks(group, members));
    assert(GET(gaspi_number_t, gaspi_group_size, group) == 2 && members[0] == 0 && members[1] == 2);
    OK(gaspi_segment_create(round, 8, group, BLOCK, 0));
    OK(gaspi_notify(round, 2 - rank, 0, 1, 0, BLOCK));
    int value = take(round, 0) + rank;
    OK(gaspi_allreduce(&value, &value, 1, GASPI_OP_SUM, GASPI_TYPE_INT, group, BLOCK));
    assert(value == 4);
    OK(gaspi_barrier(group, BLOCK));
    OK(gaspi_group_delete(group));
  }
  assert(GET(gaspi_number_t, gaspi_group_num) == 1u + (rank == 2));
}

// What a call that timed out leaves behind.
static void abandoned(void) {
  long value = 1, sum;
  const gaspi_return_t first = gaspi_allreduce(&value, &sum, 1, GASPI_OP_SUM, GASPI_TYPE_LONG, ALL, GASPI_TEST);
  value = 100;
  if (first) OK(gaspi_allreduce(&value, &sum, 1, GASPI_OP_SUM, GASPI_TYPE_LONG, ALL, BLOCK));
  assert(sum == 3);

  for (long content = 1; content <= 2; content++) {
    OK(gaspi_segment_alloc(0, 8, 0));
    long* word = GET(gaspi_pointer_t, gaspi_segment_ptr, 0);
    *word = rank == 0 ? content : 0;
    if (rank == 0)
      EXPECT(content == 1 ? GASPI_TIMEOUT : GASPI_SUCCESS, gaspi_passive_send(0, 0, 1, 8, content == 1 ? 20 : BLOCK));
    if (rank == 1 && content == 2) assert(!gaspi_passive_receive(0, 0, &(gaspi_rank_t){0}, 8, BLOCK) && *word == 2);
    OK(gaspi_segment_delete(0));
    barrier();
  }

  if (rank == 0) {
    const gaspi_group_t group = group_of(0, 1);
    EXPECT(GASPI_TIMEOUT, gaspi_group_commit(group, 20));
    OK(gaspi_group_delete(group));
  }
  barrier();
  if (rank == 2) return;
  const gaspi_group_t group = group_of(0, 1);
  OK(gaspi_group_commit(group, BLOCK));
  OK(gaspi_barrier(group, BLOCK));
}

// The others time out, as rank 0 starts nothing until they have told it so.
static void timeouts(void) {
  long *words = create(0, 16), sum = 0, one = 1;
  gaspi_rank_t sender;
  gaspi_notification_id_t id;
  EXPECT(GASPI_TIMEOUT, gaspi_notify_waitsome(0, 9, 100, &id, 5));
  if (rank == 0) EXPECT(GASPI_TIMEOUT, gaspi_passive_receive(0, 0, &sender, 8, GASPI_TEST));
  OK(gaspi_allreduce(&one, &sum, 1, GASPI_OP_MAX, GASPI_TYPE_LONG, ALL, BLOCK));
  words[0] = rank;
  for (int repeat = 0; repeat < 3 && rank > 0; repeat++) {
    EXPECT(GASPI_TIMEOUT, gaspi_barrier(ALL, repeat));
    EXPECT(GASPI_TIMEOUT, gaspi_allreduce(&one, &sum, 1, GASPI_OP_SUM, GASPI_TYPE_LONG, ALL, repeat));
    EXPECT(GASPI_ERR_ACTIVE_COLL, gaspi_allreduce(&one, &sum, 1, GASPI_OP_MIN, GASPI_TYPE_LONG, ALL, repeat));
    EXPECT(GASPI_TIMEOUT, gaspi_segment_create(1, 8, ALL, repeat, 0));
    EXPECT(GASPI_TIMEOUT, gaspi_passive_send(0, 0, 0, 8, repeat));
  }
  if (rank == 2) OK(gaspi_passive_queue_purge(BLOCK));
  if (rank > 0) OK(gaspi_notify(0, 0, rank, 1, 0, BLOCK));
  if (rank == 0) {
    assert(take(0, 1) && take(0, 2));
    POLL(gaspi_passive_receive(0, 8, &sender, 8, GASPI_TEST));
    assert(sender == 1 && words[1] == 1);
  }
  if (rank == 1) POLL(gaspi_passive_send(0, 0, 0, 8, GASPI_TEST));
  // In another order than they were started in.
  POLL(gaspi_segment_create(1, 8, ALL, GASPI_TEST, 0));
  POLL(gaspi_allreduce(&one, &sum, 1, GASPI_OP_SUM, GASPI_TYPE_LONG, ALL, GASPI_TEST));
  POLL(gaspi_barrier(ALL, GASPI_TEST));
  assert(sum == 3);
  EXPECT(GASPI_TIMEOUT, gaspi_passive_receive(0, 8, &sender, 8, 20));
}

enum { THREADS = 4, ROUNDS = 25 };

static void* work(void* argument) {
  const long thread = (long)argument;
  for (long round = 0; round < ROUNDS; round++) {
    gaspi_atomic_value_t old;
    long sum;
    POLL(gaspi_atomic_fetch_add(0, 0, 1, 1, &old, GASPI_TEST));
    OK(gaspi_notify(0, next, thread * ROUNDS + round, round + 1, thread % 2, BLOCK));
    assert(take(0, thread * ROUNDS + round) == round + 1);
    OK(gaspi_wait(thread % 2, BLOCK));
    if (thread == rank) barrier();
    if (thread != 3) continue;
    OK(gaspi_allreduce(&round, &sum, 1, GASPI_OP_SUM, GASPI_TYPE_LONG, ALL, BLOCK));
    assert(sum == 3 * round);
  }
  return NULL;
}

static void threads(void) {
  create(0, 8);
  pthread_t workers[THREADS];
  for (long at = 0; at < THREADS; at++) pthread_create(&workers[at], NULL, work, (void*)at);
  for (long at = 0; at < THREADS; at++) pthread_join(workers[at], NULL);
  barrier();
  const gaspi_atomic_value_t total = 3 * THREADS * ROUNDS;
  gaspi_atomic_value_t old;
  OK(gaspi_atomic_compare_swap(0, 0, 1, total, ~0ul, &old, BLOCK));
  assert(old == total || old == ~0ul);
  int won = old == total;
  OK(gaspi_allreduce(&won, &won, 1, GASPI_OP_SUM, GASPI_TYPE_INT, ALL, BLOCK));
  assert(won == 1 && barriers == ROUNDS + 1);
}

static void mistakes(void) {
  long *words = create(0, 64), *small = malloc(64);
  gaspi_atomic_value_t old;
  EXPECT(GASPI_ERR_INITED, gaspi_proc_init(BLOCK));
  EXPECT(GASPI_ERR_NULLPTR, gaspi_proc_rank(NULL));
  EXPECT(GASPI_ERR_INV_RANK, gaspi_write(0, 0, 3, 0, 0, 8, 0, BLOCK));
  EXPECT(GASPI_ERR_INV_SEG, gaspi_write(1, 0, next, 0, 0, 8, 0, BLOCK));
  EXPECT(GASPI_ERR_INV_LOC_OFF, gaspi_write(0, -4ul, next, 0, 0, 8, 0, BLOCK));
  EXPECT(GASPI_ERR_INV_QUEUE, gaspi_write(0, 0, next, 0, 0, 8, 8, BLOCK));
  EXPECT(GASPI_ERR_INV_NOTIF_VAL, gaspi_notify(0, next, 0, 0, 0, BLOCK));
  EXPECT(GASPI_ERR_UNALIGN_OFF, gaspi_atomic_fetch_add(0, 4, next, 1, &old, BLOCK));
  EXPECT(GASPI_ERROR, gaspi_atomic_fetch_add(0, 64, next, 1, &old, BLOCK));
  EXPECT(GASPI_ERR_INV_NUM, gaspi_allreduce(words, words, 256, GASPI_OP_SUM, GASPI_TYPE_INT, ALL, BLOCK));
  EXPECT(GASPI_ERROR, gaspi_allreduce(words, words, 1 + rank, GASPI_OP_SUM, GASPI_TYPE_INT, ALL, BLOCK));
  EXPECT(GASPI_ERR_INV_GROUP, gaspi_group_commit(group_of(next, previous), BLOCK));
  EXPECT(GASPI_ERR_INV_GROUP, gaspi_group_delete(ALL));
  EXPECT(GASPI_ERR_INV_GROUP, gaspi_barrier(255, BLOCK));
  OK(gaspi_write(0, 0, next, 0, 60, 8, 0, BLOCK));
  EXPECT(GASPI_ERROR, gaspi_wait(0, BLOCK));
  EXPECT(GASPI_ERROR, gaspi_proc_kill(next, BLOCK));
  EXPECT(getenv("MALLOC_MMAP_THRESHOLD_") ? GASPI_SUCCESS : GASPI_ERROR, gaspi_segment_bind(1, small, 64, 0));
}

static void* receive(void* result) {
  *(gaspi_return_t*)result = gaspi_passive_receive(0, 0, &(gaspi_rank_t){0}, 8, BLOCK);
  return NULL;
}

static void restart(void) {
  create(0, 8);
  pthread_t receiver;
  gaspi_return_t received;
  pthread_create(&receiver, NULL, receive, &received);
  barrier();
  OK(gaspi_proc_term(BLOCK));
  pthread_join(receiver, NULL);
  assert(received != GASPI_SUCCESS);
  EXPECT(GASPI_ERR_NOINIT, gaspi_barrier(ALL, BLOCK));

  gaspi_config_t config = GET(gaspi_config_t, gaspi_config_get);
  config.queue_size_max = 4096, config.group_max = 255, config.notification_num = 4;
  OK(gaspi_config_set(config));
  POLL(gaspi_proc_init(GASPI_TEST));
  assert(GET(gaspi_number_t, gaspi_queue_size_max) == 1024);
  for (int id = 0; id < 255; id++) OK(gaspi_segment_alloc(id, 1, 0));
  EXPECT(GASPI_ERR_MANY_SEG, gaspi_segment_alloc(255, 1, 0));
  for (int id = 1; id < 255; id++) GET(gaspi_group_t, gaspi_group_create);
  EXPECT(GASPI_ERR_MANY_GRP, gaspi_group_create(&(gaspi_group_t){0}));
  EXPECT(GASPI_ERR_INV_NOTIF_ID, gaspi_notify(0, next, 4, 1, 0, BLOCK));
  assert(GET(gaspi_rank_t, gaspi_proc_local_num) == (rank == 1 ? 1 : 2));
  assert(GET(gaspi_rank_t, gaspi_proc_local_rank) == rank / 2);
  assert(GET(gaspi_time_t, gaspi_time_ticks) < 1 && GET(gaspi_cycles_t, gaspi_time_ticks) > 1000);
}

// Rank 1 exits with no gaspi_proc_term, and the others go on.
static void exiting(void) {
  create(0, 8);
  if (rank == 1) exit(0);
  while (gaspi_proc_ping(1, BLOCK) == GASPI_SUCCESS) usleep(1000);
  const gaspi_group_t group = group_of(0, 2);
  OK(gaspi_group_commit(group, BLOCK));
  OK(gaspi_notify(0, 2 - rank, 0, 1, 0, BLOCK));
  assert(take(0, 0));
  OK(gaspi_barrier(group, BLOCK));
  EXPECT(GASPI_ERROR, gaspi_allreduce(&(int){0}, &(int){0}, 1, GASPI_OP_SUM, GASPI_TYPE_INT, ALL, BLOCK));
  exit(0);
}

static void killed(void) {
  create(0, 8);
  barrier();
  if (rank == 1) usleep(50000), raise(SIGKILL);
  pthread_t receiver;
  gaspi_return_t received;
  pthread_create(&receiver, NULL, receive, &received);
  if (rank == 0) EXPECT(GASPI_ERROR, gaspi_notify_waitsome(0, 0, 1, &(gaspi_notification_id_t){0}, BLOCK));
  EXPECT(GASPI_ERROR, gaspi_allreduce(&(int){0}, &(int){0}, 1, GASPI_OP_SUM, GASPI_TYPE_INT, ALL, BLOCK));
  pthread_join(receiver, NULL);
  assert(received == GASPI_ERROR);
  EXPECT(GASPI_ERROR, gaspi_barrier(ALL, BLOCK));
  EXPECT(GASPI_ERROR, gaspi_segment_create(1, 8, ALL, BLOCK, 0));
  EXPECT(GASPI_ERROR, gaspi_passive_send(0, 0, 1, 8, BLOCK));
  EXPECT(GASPI_ERROR, gaspi_atomic_fetch_add(0, 0, 1, 1, &(gaspi_atomic_value_t){0}, BLOCK));
  EXPECT(GASPI_ERROR, gaspi_write(0, 0, 1, 0, 0, 8, 0, BLOCK) ?: gaspi_wait(0, BLOCK));
  OK(gaspi_wait(0, BLOCK));
  OK(gaspi_queue_purge(0, BLOCK));
  EXPECT(GASPI_ERROR, gaspi_group_commit(group_of(0, 2), BLOCK));
  gaspi_state_t states[3];
  OK(gaspi_state_vec_get(states));
  assert(states[rank] == GASPI_STATE_HEALTHY && states[1] == GASPI_STATE_CORRUPT);
  OK(gaspi_proc_term(BLOCK));
  exit(0);
}

int main(int argc, char** argv) {
  POLL(gaspi_proc_init(GASPI_TEST));
  OK(gaspi_proc_rank(&rank));
  OK(gaspi_proc_num(&size));
  assert(argc == 2 && size == 3);
  next = (rank + 1) % size, previous = (rank + 2) % size;
#define SCENARIO(name) \
  if (strcmp(argv[1], #name) == 0) name(), gaspi_printf("%s\n", #name)
  SCENARIO(transfers);
  SCENARIO(segments);
  SCENARIO(binding);
  SCENARIO(collectives);
  SCENARIO(timeouts);
  SCENARIO(abandoned);
  SCENARIO(standard);
  SCENARIO(threads);
  SCENARIO(mistakes);
  SCENARIO(restart);
  SCENARIO(exiting);
  SCENARIO(killed);
  barrier();
  OK(gaspi_proc_term(BLOCK));
}
