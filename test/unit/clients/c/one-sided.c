// One-sided calls and the pool, through libofframp.
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

#define FOREVER OFFRAMP_FOREVER
#define OPTIONS(...) (&(offramp_segment_options){__VA_ARGS__})
#define LOCAL(...) (&(offramp_local){__VA_ARGS__})
#define PIECE(...) (&(offramp_piece){__VA_ARGS__})
#define NOTE(...) (&(offramp_notification){__VA_ARGS__})
#define SAYS(text) assert(strstr(offramp_error_message(), text))
#define NEXT ((rank + 1) % size)

enum { RANKS = 3, KINDS = 4, STRIPE = 100000, BYTES = RANKS * STRIPE, PIECES = 5 };

static uint8_t* shared(size_t bytes) {
  void* memory;
  OK(offramp_allocate_shared(client, bytes, &memory));
  return memory;
}

static uint8_t* create(uint32_t id, const offramp_segment_options* options) {
  offramp_segment_info info;
  OK(offramp_segment_create(group, id, options, FOREVER, &info, NULL));
  assert(info.bytes == options->bytes);
  return info.memory;
}

static uint32_t take_notification(uint32_t segment, uint32_t id) {
  uint32_t lowest, value;
  OK(offramp_notification_wait(group, segment, id, 1, OFFRAMP_GROUP_TIMEOUT, &lowest, NULL));
  OK(offramp_notification_reset(group, segment, lowest, &value));
  assert(lowest == id);
  return value;
}

// Every rank draws the same numbers, so each can keep all ranks' segments in plain arrays.
static uint8_t models[RANKS][KINDS][BYTES];

// Each origin has its own stripe of each segment, and the pieces of a list do not overlap.
static void write_round(int origin, int target, uint32_t value, uint8_t* source) {
  offramp_piece pieces[PIECES];
  const size_t count = rand() % (PIECES + 1), room = STRIPE / PIECES;
  const uint32_t queue = rand() % OFFRAMP_QUEUES;
  for (size_t at = 0; at < count; at++) {
    const size_t bytes = rand() % (rand() % 2 ? 64 : room), start = at * room + rand() % (room - bytes);
    const uint32_t kind = rand() % KINDS;
    uint8_t* model = models[target][kind] + origin * STRIPE + start;
    for (size_t byte = 0, seed = rand(); byte < bytes; byte++) model[byte] = seed + byte * 7 + byte / 251;
    if (origin == rank) memcpy(source + start, model, bytes);
    pieces[at] = (offramp_piece){{source + start, .bytes = bytes}, kind, origin * STRIPE + start};
  }
  if (origin != rank) return;
  OK(offramp_write(group, queue, target, pieces, count, NOTE(0, origin, value)));
  assert(offramp_queue_size(group, queue) == (int)count + 1);
  OK(offramp_queue_wait(group, queue, FOREVER, NULL));
  assert(offramp_queue_size(group, queue) == 0);
}

static void model(void) {
  static uint8_t copy[BYTES];
  char name[64];
  snprintf(name, sizeof name, "model %d", getpid());
  uint8_t *source = shared(STRIPE), *bound = shared(BYTES + 3) + 3;
  uint8_t* views[KINDS] = {create(0, OPTIONS(.bytes = BYTES)), create(1, OPTIONS(.bytes = BYTES, .memory = bound)),
                           create(2, OPTIONS(.bytes = BYTES, .side = OFFRAMP_SIDE_DPU)),
                           create(3, OPTIONS(.bytes = BYTES, .name = name))};
  assert(size == RANKS && views[1] == bound && !views[2] && !views[3]);
  offramp_segment_info landing;
  OK(offramp_segment_allocate(group, 9, OPTIONS(.bytes = BYTES), &landing));
  for (uint32_t round = 1; round <= 8; round++) {
    for (int pair = 0; pair < RANKS * RANKS; pair++) write_round(pair / RANKS, pair % RANKS, round, source);
    for (int origin = 0; origin < RANKS; origin++) assert(take_notification(0, origin) == round);
    for (int kind = 0; kind < KINDS; kind++) {
      if (!views[kind]) OK(offramp_segment_get(group, kind, 0, copy, BYTES));
      assert(memcmp(views[kind] ? views[kind] : copy, models[rank][kind], BYTES) == 0);
    }
    OK(barrier());
    const uint32_t kind = round % KINDS, cut = rand() % BYTES;
    const offramp_piece halves[] = {{{landing.memory, .bytes = cut}, kind, 0},
                                    {{NULL, 9, cut, BYTES - cut}, kind, cut}};
    OK(offramp_read(group, 0, NEXT, halves, 2, NOTE(9, 65535, round)));
    assert(take_notification(9, 65535) == round && memcmp(landing.memory, models[NEXT][kind], BYTES) == 0);
    OK(offramp_queue_wait(group, 0, FOREVER, NULL));
    OK(barrier());
  }
  OK(offramp_segment_put(group, 3, 5, "saved", 5));
  memcpy(models[rank][3] + 5, "saved", 5);
  OK(offramp_segment_flush(group, 3));
  OK(offramp_segment_delete(group, 3));
  OK(offramp_pool_get(client, NULL, name, copy, BYTES, NULL));
  assert(memcmp(copy, models[rank][3], BYTES) == 0);
  OK(offramp_segment_allocate(group, 3, OPTIONS(.name = name), &landing));
  assert(landing.bytes == BYTES && !landing.created);
}

enum { THREADS = 3, TICKETS = 20 };
static int32_t drawn[RANKS * THREADS * TICKETS];

static void* draw_tickets(void* unused) {
  for (int turn = 0; turn < TICKETS; turn++) {
    uint64_t ticket;
    OK(offramp_fetch_add(group, 0, 0, 8, 1, &ticket, NULL));
    drawn[ticket]++;
    OK(offramp_write(group, 1, NEXT, NULL, 0, NOTE(0, ticket, 1)));
    OK(offramp_queue_wait(group, 1, FOREVER, NULL));
  }
  return unused;
}

static void atomics(void) {
  create(0, OPTIONS(.bytes = 32));
  pthread_t threads[THREADS];
  for (int at = 0; at < THREADS; at++) pthread_create(&threads[at], NULL, draw_tickets, NULL);
  for (int at = 0; at < THREADS; at++) pthread_join(threads[at], NULL);
  assert(offramp_queue_size(group, 1) == 0);
  OK(run(group, SUM(.buffer = drawn, .count = RANKS * THREADS * TICKETS)));
  for (int ticket = 0; ticket < RANKS * THREADS * TICKETS; ticket++) assert(drawn[ticket] == 1);

  uint64_t old = 7;
  offramp_request* request;
  OK(offramp_compare_swap(group, 1, 0, 16, 0, UINT64_MAX - rank, &old, &request));
  assert(old == 7);
  while (offramp_test(request, NULL) == OFFRAMP_PENDING) usleep(100);
  int32_t winner[] = {old == 0, old == 0 ? rank : 0};
  OK(run(group, SUM(.buffer = winner, .count = 2)));
  OK(offramp_fetch_add(group, 1, 0, 16, 0, &old, NULL));
  assert(winner[0] == 1 && old == UINT64_MAX - winner[1]);
  OK(barrier());
}

static void timeouts(void) {
  offramp_segment_info info, again;
  offramp_request* request;
  if (rank == 0) {
    EXPECT(OFFRAMP_TIMED_OUT, offramp_segment_create(group, 4, OPTIONS(.bytes = 64), 0, NULL, NULL));
    OK(offramp_segment_describe(group, 4, &again));
    OK(offramp_segment_create(group, 4, OPTIONS(.bytes = 64), FOREVER, NULL, &request));
    offramp_cancel(request);
    EXPECT(OFFRAMP_CANCELLED, finish(request));
  }
  OK(barrier());
  OK(offramp_segment_create(group, 4, OPTIONS(.bytes = 64), FOREVER, &info, NULL));
  assert(rank != 0 || info.memory == again.memory);
  EXPECT(OFFRAMP_TIMED_OUT, offramp_notification_wait(group, 4, 0, OFFRAMP_NOTIFICATIONS, 0, NULL, NULL));
  OK(offramp_notification_wait(group, 4, 0, 0, FOREVER, NULL, NULL));

  // Sends that time out are never delivered, so each rank gets just the one that succeeded.
  char* text = info.memory;
  int32_t sender;
  uint64_t bytes;
  strcpy(text, "stale");
  for (int ms = 0; ms < 3; ms++)
    EXPECT(OFFRAMP_TIMED_OUT, offramp_passive_send(group, NEXT, LOCAL(text, .bytes = 6), ms, NULL));
  OK(barrier());
  EXPECT(OFFRAMP_TIMED_OUT, offramp_passive_receive(group, LOCAL(NULL, 4, 32, 32), 5, NULL, NULL, NULL));
  OK(barrier());
  strcpy(text, "new");
  OK(offramp_passive_receive(group, LOCAL(text + 32, .bytes = 32), FOREVER, &sender, &bytes, &request));
  offramp_code code;
  while ((code = offramp_passive_send(group, NEXT, LOCAL(NULL, 4, 0, 4), 1, NULL)) == OFFRAMP_TIMED_OUT) continue;
  OK(code);
  OK(finish(request));
  assert((sender + 1) % size == rank && bytes == 4 && strcmp(text + 32, "new") == 0);
  OK(barrier());
  EXPECT(OFFRAMP_TIMED_OUT, offramp_passive_receive(group, LOCAL(NULL, 4, 32, 32), 0, NULL, NULL, NULL));

  // A full queue posts nothing, and a wait that times out frees nothing.
  offramp_piece pieces[OFFRAMP_MAX_PIECES + 1];
  for (int at = 0; at <= OFFRAMP_MAX_PIECES; at++) pieces[at] = (offramp_piece){{text, .bytes = 1}, 4, 16};
  EXPECT(OFFRAMP_INVALID_ARGUMENT, offramp_write(group, 2, NEXT, pieces, OFFRAMP_MAX_PIECES + 1, NULL));
  for (int list = 0; list < 4; list++) OK(offramp_write(group, 2, NEXT, pieces, OFFRAMP_MAX_PIECES, NOTE(4, 1, 1)));
  EXPECT(OFFRAMP_RESOURCE_EXHAUSTED, offramp_write(group, 2, NEXT, NULL, 0, NOTE(4, 2, 1)));
  while ((code = offramp_queue_wait(group, 2, 0, NULL)) == OFFRAMP_TIMED_OUT) {
    assert(offramp_queue_size(group, 2) == OFFRAMP_QUEUE_ENTRIES);
    usleep(2000);
  }
  OK(code);
  OK(barrier());
  EXPECT(OFFRAMP_TIMED_OUT, offramp_notification_wait(group, 4, 2, 1, 0, NULL, NULL));
  assert(text[16] == 'n');
}

static void mistakes(void) {
  char own[8];
  void* plain = allocate(2);
  uint8_t* memory = shared(8);
  EXPECT(OFFRAMP_INVALID_ARGUMENT, offramp_segment_allocate(group, 0, OPTIONS(.bytes = 8, .memory = plain), NULL));
  // One rank's mistake fails the creation on all, and leaves the number free.
  EXPECT(OFFRAMP_INVALID_ARGUMENT,
         offramp_segment_create(group, 0, OPTIONS(.bytes = 8, .memory = rank == 1 ? (void*)own : memory), FOREVER, NULL,
                                NULL));
  SAYS("offramp_allocate_shared");
  OK(offramp_free(client, memory));
  EXPECT(OFFRAMP_NOT_FOUND, offramp_segment_describe(group, 0, NULL));
  memory = create(0, OPTIONS(.bytes = 8));
  EXPECT(OFFRAMP_FAILED_PRECONDITION, offramp_segment_allocate(group, 0, OPTIONS(.bytes = 8), NULL));
  EXPECT(OFFRAMP_FAILED_PRECONDITION, offramp_free(client, memory));

  EXPECT(OFFRAMP_INVALID_ARGUMENT, offramp_write(group, OFFRAMP_QUEUES, 0, NULL, 0, NOTE(0, 0, 1)));
  EXPECT(OFFRAMP_INVALID_ARGUMENT, offramp_write(group, 0, -1, NULL, 0, NOTE(0, 0, 1)));
  EXPECT(OFFRAMP_INVALID_ARGUMENT, offramp_write(group, 0, 0, NULL, 0, NOTE(0, 0, 0)));
  EXPECT(OFFRAMP_INVALID_ARGUMENT, offramp_write(group, 0, 0, PIECE({own, .bytes = 8}, 0, 0), 1, NULL));
  EXPECT(OFFRAMP_INVALID_ARGUMENT, offramp_read(group, 0, 0, PIECE({NULL, 0, 1, 8}, 0, 0), 1, NULL));
  EXPECT(OFFRAMP_INVALID_ARGUMENT, offramp_read(group, 0, 0, PIECE({NULL, 0, 0, 8}, 0, UINT64_MAX), 1, NULL));
  EXPECT(OFFRAMP_INVALID_ARGUMENT, offramp_fetch_add(group, 0, 0, 4, 1, NULL, NULL));
  EXPECT(OFFRAMP_INVALID_ARGUMENT, offramp_segment_get(group, 0, 0, (void*)16, 8));
  EXPECT(OFFRAMP_INVALID_ARGUMENT, offramp_queue_wait(group, 0, -3, NULL));
  assert(offramp_queue_size(group, 0) == 0);

  OK(offramp_segment_allocate(group, 1, OPTIONS(.bytes = 8), NULL));
  OK(barrier());
  OK(offramp_write(group, 0, NEXT, PIECE({memory, .bytes = 8}, 1, 0), 1, NULL));
  EXPECT(OFFRAMP_PERMISSION_DENIED, offramp_queue_wait(group, 0, FOREVER, NULL));
  OK(offramp_write(group, 0, NEXT, PIECE({memory, .bytes = 8}, 1, 0), 1, NULL));
  OK(offramp_queue_purge(group, 0));
  OK(barrier());
  OK(offramp_segment_register(group, 1, (rank + size - 1) % size));
  OK(barrier());
  // A deleted segment's memory lasts as long as a transfer names it.
  OK(offramp_write(group, 0, NEXT, PIECE({memory, .bytes = 8}, 1, 0), 1, NULL));
  OK(offramp_segment_delete(group, 0));
  assert(offramp_is_shared(client, memory, 8));
  OK(offramp_queue_wait(group, 0, FOREVER, NULL));
  assert(!offramp_is_shared(client, memory, 8));

  const offramp_segment_options* small = OPTIONS(.bytes = 1, .memory = shared(1));
  for (uint32_t id = 2; id <= OFFRAMP_MAX_SEGMENTS && rank == 0; id++)
    OK(offramp_segment_allocate(group, id, small, NULL));
  EXPECT(OFFRAMP_RESOURCE_EXHAUSTED, offramp_segment_create(group, 1000, small, FOREVER, NULL, NULL));
  OK(barrier());
}

static void forking(void) {
  uint8_t* memory = create(0, OPTIONS(.bytes = 16));
  memory[0] = 1;
  OK(offramp_write(group, 0, NEXT, PIECE({memory, .bytes = 1}, 0, 8), 1, NOTE(0, 0, 1)));
  if (fork() == 0) {
    assert(memory[0]++ == 1);
    EXPECT(OFFRAMP_FAILED_PRECONDITION, offramp_queue_wait(group, 0, FOREVER, NULL));
    EXPECT(OFFRAMP_FAILED_PRECONDITION, offramp_segment_delete(group, 0));
    EXPECT(OFFRAMP_FAILED_PRECONDITION, offramp_pool_put(client, NULL, "child", memory, 1));
    offramp_close(client);
    _exit(0);
  }
  int status;
  assert(wait(&status) > 0 && status == 0);
  OK(offramp_queue_wait(group, 0, FOREVER, NULL));
  assert(take_notification(0, 0) == 1 && memory[0] == 1 && memory[8] == 1);
  OK(barrier());
}

static void killed(void) {
  uint8_t* memory = create(0, OPTIONS(.bytes = 16));
  memory[0] = 10 + rank;
  OK(barrier());
  if (rank == 2) raise(SIGKILL);
  EXPECT(OFFRAMP_PEER_LOST, offramp_notification_wait(group, 0, 0, 1, FOREVER, NULL, NULL));
  size_t count;
  assert(offramp_error_ranks(&count)[0] == 2 && count == 1);
  OK(offramp_write(group, 0, 2, PIECE({memory, .bytes = 1}, 0, 8), 1, NULL));
  EXPECT(OFFRAMP_PEER_LOST, offramp_queue_wait(group, 0, FOREVER, NULL));
  offramp_rank_health health[RANKS];
  OK(offramp_health(group, health));
  assert(health[rank] == OFFRAMP_RANK_HEALTHY && health[2] == OFFRAMP_RANK_LOST);

  // The survivors go on with the same memory.
  offramp_request* request;
  OK(offramp_shrink(group, 0, &request));
  offramp_group* survivors = group_of(request);
  offramp_leave(group);
  group = survivors;
  create(0, OPTIONS(.bytes = 16, .memory = memory));
  OK(offramp_write(group, 0, !rank, PIECE({memory, .bytes = 1}, 0, 8), 1, NOTE(0, 0, 1)));
  assert(take_notification(0, 0) == 1 && memory[8] == 10 + !rank);
  OK(offramp_queue_wait(group, 0, FOREVER, NULL));
  OK(barrier());
}

// The DPU has the read, and could still make it once it resumes.
static void dpu_frozen(void) {
  uint8_t *source = create(0, OPTIONS(.bytes = 8)), *room = shared(8);
  const pid_t dpu = atoi(getenv("DPU_PID"));
  source[0] = 5;
  kill(dpu, SIGSTOP);
  OK(offramp_read(group, 0, 0, PIECE({room, .bytes = 8}, 0, 0), 1, NULL));
  const offramp_code early = offramp_queue_wait(group, 0, 10, NULL), late = offramp_queue_wait(group, 0, FOREVER, NULL);
  kill(dpu, SIGCONT);
  assert(early == OFFRAMP_TIMED_OUT && late == OFFRAMP_PEER_LOST);
  assert(!is_mapped_shared(source) && !is_mapped_shared(room) && source[0] == 5 && room[0] == 0);
  OK(offramp_segment_delete(group, 0));
  OK(offramp_free(client, room));
}

// With no request pending, the session's end must still put a segment out of the DPU's reach.
static void agent_lost(void) {
  uint8_t* memory = create(0, OPTIONS(.bytes = 16));
  memory[0] = 5;
  assert(is_mapped_shared(memory));
  kill(atoi(getenv("HOST_PID")), SIGKILL);
  for (; offramp_is_connected(group); usleep(1000)) offramp_progress(client);
  EXPECT(OFFRAMP_UNAVAILABLE, offramp_notification_wait(group, 0, 0, 1, FOREVER, NULL, NULL));
  assert(!is_mapped_shared(memory) && memory[0] == 5);
  OK(offramp_free(client, memory));
}

static void pool(void) {
  enum { LONG = (9 << 20) + 3 };
  uint8_t *saved = malloc(LONG), *back = calloc(1, LONG);
  uint64_t bytes;
  for (size_t at = 0; at < LONG; at++) saved[at] = at % 251;
  OK(offramp_pool_put(client, NULL, "étape", saved, LONG));
  // A put that fails changes nothing.
  EXPECT(OFFRAMP_INVALID_ARGUMENT, offramp_pool_put(client, NULL, "étape", (void*)16, 8));
  EXPECT(OFFRAMP_RESOURCE_EXHAUSTED, offramp_pool_put(client, NULL, "étape", saved, (size_t)1 << 40));
  EXPECT(OFFRAMP_INVALID_ARGUMENT, offramp_pool_get(client, NULL, "étape", back, LONG - 1, &bytes));
  assert(bytes == LONG && back[1] == 0);
  OK(offramp_pool_get(client, NULL, "étape", back, LONG, NULL));
  assert(memcmp(saved, back, LONG) == 0);

  offramp_pool_listing* listing;
  OK(offramp_pool_list(client, NULL, &listing));
  assert(listing->pool_count == 1 && listing->pools[0].used_bytes >= LONG && !*listing->pools[0].error);
  const offramp_named_segment* last = &listing->segments[listing->segment_count - 1];
  assert(strcmp(last->name, "étape") == 0 && last->bytes == LONG && last->connections == 0);
  OK(offramp_pool_put(client, last->dpu, "from C", "hello", 5));
  offramp_pool_free_listing(listing);

  EXPECT(OFFRAMP_INVALID_ARGUMENT, offramp_pool_remove(client, "no such card", "étape"));
  EXPECT(OFFRAMP_INVALID_ARGUMENT, offramp_pool_remove(client, NULL, NULL));
  OK(offramp_pool_remove(client, NULL, "étape"));
  EXPECT(OFFRAMP_NOT_FOUND, offramp_pool_get(client, NULL, "étape", back, LONG, NULL));
  free(saved);
  free(back);
}

int main(int argc, char** argv) {
  bool ran = false;
  join();
  SCENARIO(model);
  SCENARIO(atomics);
  SCENARIO(timeouts);
  SCENARIO(mistakes);
  SCENARIO(forking);
  SCENARIO(killed);
  SCENARIO(dpu_frozen);
  SCENARIO(agent_lost);
  SCENARIO(pool);
  offramp_close(client);
  return !ran;
}
