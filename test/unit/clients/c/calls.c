// Two ranks on distinct nodes. test/system/clients/python/arrays.py takes every collective through the library.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

#define LARGE 100000

// This intercepts the library's calls to libc.
static atomic_int sends_to_agent, descriptors_sent, lane = -1;

ssize_t sendmsg(int fd, const struct msghdr* message, int flags) {
  if (lane < 0) lane = fd;
  sends_to_agent += fd == lane;
  descriptors_sent += message->msg_controllen > 0;
  return ((__typeof__(&sendmsg))dlsym(RTLD_NEXT, "sendmsg"))(fd, message, flags);
}

static void repeats(void) {
  int32_t *shared = allocate(LARGE), *plain = malloc(LARGE * sizeof *plain);
  assert(offramp_is_shared(client, shared + 1, 4 * LARGE - 4) && !offramp_is_shared(client, shared + 1, 4 * LARGE));
  assert(!offramp_is_shared(client, plain, 4) && is_mapped_shared(shared) == !is_direct());
  for (int step = 0; step < 20; step++) {
    int32_t* values = step % 2 ? shared : plain;
    fill(values, LARGE, step);
    sends_to_agent = 0;
    offramp_request* request = start(group, SUM(.buffer = values, .count = LARGE));
    assert(step == 0 || sends_to_agent == !is_direct());
    if (values == shared) EXPECT(OFFRAMP_FAILED_PRECONDITION, offramp_free(client, shared));
    OK(finish(request));
    check_sum(values, LARGE, step);
  }
  assert(descriptors_sent == !is_direct());
  OK(offramp_free(client, shared));
  EXPECT(OFFRAMP_INVALID_ARGUMENT, offramp_free(client, shared));
  free(plain);
}

// Long enough to be copied past the cache, at each place in a cache line.
static void staged(void) {
  enum { kLine = 16, kCount = (1 << 20) + 37 };
  int32_t* plain = malloc((kCount + 2 * kLine) * sizeof *plain);
  for (int skip = 1; skip <= kLine; skip++) {
    int32_t* values = plain + skip;
    values[-1] = values[kCount] = -7;
    fill(values, kCount, skip);
    OK(run(group, SUM(.buffer = values, .count = kCount)));
    check_sum(values, kCount, skip);
    assert(values[-1] == -7 && values[kCount] == -7);
  }
  free(plain);
}

// Enough inline bytes to fill the socket many times over.
static void many(void) {
  enum { CALLS = 300, COUNT = 8192 };
  static int32_t values[CALLS][COUNT];
  offramp_request* requests[CALLS];
  for (int at = 0; at < CALLS; at++) {
    fill(values[at], COUNT, at);
    requests[at] = start(group, SUM(.buffer = values[at], .count = COUNT));
  }
  for (int left = CALLS; left > 0; left--) {
    const ptrdiff_t at = offramp_wait_any(requests, CALLS, OFFRAMP_FOREVER);
    OK(offramp_test(requests[at], NULL));
    requests[at] = NULL;
    check_sum(values[at], COUNT, at);
  }
  assert(offramp_wait_any(requests, CALLS, OFFRAMP_FOREVER) == -1);
}

static void* sum_alone(void* own) {
  int32_t *shared = allocate(LARGE), *plain = malloc(LARGE * sizeof *plain);
  for (int step = 0; step < 30; step++) {
    const size_t count = step % 3 ? LARGE : 5;
    fill(shared, count, step);
    OK(run(own, SUM(.buffer = shared, .count = count, .into = plain, .into_count = count)));
    check_sum(plain, count, step);
  }
  offramp_leave(own);
  OK(offramp_free(client, shared));
  free(plain);
  return NULL;
}

static void threads(void) {
  pthread_t threads[4];
  for (int at = 0; at < 4; at++) {
    offramp_request* request;
    OK(offramp_split(group, 0, rank, 0, &request));
    pthread_create(&threads[at], NULL, sum_alone, group_of(request));
  }
  for (int at = 0; at < 4; at++) pthread_join(threads[at], NULL);
}

static void polling(void) {
  int32_t value = 0;
  offramp_call message = {.collective = rank ? OFFRAMP_RECEIVE : OFFRAMP_SEND,
                          .type = OFFRAMP_I32,
                          .root = !rank,
                          .buffer = &value,
                          .count = 1};
  if (rank == 1) {
    OK(run(group, message));
    OK(barrier());
    return;
  }
  struct pollfd watch = {offramp_descriptor(client), POLLIN, 0};
  offramp_request* held = start(group, (offramp_call){.collective = OFFRAMP_BARRIER});
  EXPECT(OFFRAMP_PENDING, offramp_test(held, NULL));
  offramp_progress(client);
  assert(poll(&watch, 1, 0) == 0);
  EXPECT(OFFRAMP_PENDING, offramp_wait(held, 500, NULL));
  OK(run(group, message));
  // The descriptor must become readable, whichever call reads the response.
  assert(offramp_wait_any(&held, 1, OFFRAMP_FOREVER) == 0 && poll(&watch, 1, 0) == 1);
  OK(offramp_test(held, NULL));
}

static void forking(void) {
  int32_t* values = allocate(LARGE);
  fill(values, LARGE, 0);
  offramp_request* request = start(group, SUM(.buffer = values, .count = LARGE));
  if (fork() == 0) {
    EXPECT(OFFRAMP_FAILED_PRECONDITION, finish(request));
    EXPECT(OFFRAMP_FAILED_PRECONDITION, barrier());
    offramp_close(client);
    OK(offramp_connect(NULL, &client));
    allocate(1);
    _exit(0);
  }
  int status;
  assert(wait(&status) > 0 && status == 0);
  OK(finish(request));
  check_sum(values, LARGE, 0);
}

static void refusals(void) {
  static int32_t values[LARGE], busy[4];
  const uint64_t huge[] = {UINT64_MAX, 1};
  const offramp_call good = SUM(.buffer = values, .count = 4);
  const offramp_call wrongs[] = {
      {0},
      {.collective = OFFRAMP_ALLREDUCE, .buffer = values, .count = 4},
      {.collective = OFFRAMP_BROADCAST, .type = OFFRAMP_I32, .root = -1},
      {.collective = OFFRAMP_BROADCAST, .type = OFFRAMP_I32, .root = 2},
      SUM(.count = 4),
      SUM(.buffer = values, .count = UINT64_MAX),
      SUM(.buffer = values, .count = 4, .counts = huge),
      SUM(.buffer = values, .count = 4, .op = -5),
      SUM(.buffer = values, .count = 4, .timeout_ms = -2),
      SUM(.buffer = values, .count = 4, .into = values + 1, .into_count = 4),
      SUM(.buffer = values, .count = LARGE, .into = busy, .into_count = 0),
      SUM(.buffer = busy + 1, .count = 2),
  };
  offramp_request* receiving = start(
      group,
      (offramp_call){
          .collective = OFFRAMP_RECEIVE, .type = OFFRAMP_I32, .root = OFFRAMP_ANY_RANK, .buffer = busy, .count = 4});
  for (size_t at = 0, count; at < sizeof wrongs / sizeof *wrongs; at++) {
    EXPECT(OFFRAMP_INVALID_ARGUMENT, run(group, rank ? wrongs[at] : good));
    assert(*offramp_error_ranks(&count) == 1 && count == 1);
  }
  if (rank) offramp_refuse(group, OFFRAMP_ALLREDUCE, OFFRAMP_RESOURCE_EXHAUSTED, "no room in caf\xe9");
  if (!rank) EXPECT(OFFRAMP_RESOURCE_EXHAUSTED, run(group, good));

  // As from a newer header.
  struct {
    offramp_call call;
    int64_t more;
  } newer = {good, 0};
  offramp_request* request;
  OK(offramp_start_sized(group, sizeof newer, &newer.call, &request));
  OK(finish(request));
  newer.more = 1;
  EXPECT(OFFRAMP_INVALID_ARGUMENT, offramp_start_sized(group, sizeof newer, &newer.call, &request));

  OK(barrier());
  if (rank) offramp_cancel(receiving);
  EXPECT(OFFRAMP_CANCELLED, finish(receiving));
}

static void* disconnect(void* unused) {
  usleep(50000);
  offramp_disconnect(client);
  return unused;
}

static void closing(void) {
  int32_t* values = allocate(LARGE);
  OK(barrier());
  if (rank == 1) {
    EXPECT(OFFRAMP_PEER_LOST, run(group, (offramp_call){.collective = OFFRAMP_RECEIVE, .type = OFFRAMP_I32}));
    return;
  }
  values[0] = 7;
  pthread_t other;
  offramp_request* request = start(group, SUM(.buffer = values, .count = LARGE));
  pthread_create(&other, NULL, disconnect, NULL);
  assert(finish(request) > OFFRAMP_OK);
  pthread_join(other, NULL);
  EXPECT(OFFRAMP_FAILED_PRECONDITION, barrier());
  assert(values[0] == 7);
}

static void losing(void) {
  int32_t *input = allocate(LARGE), *output = allocate(LARGE);
  OK(barrier());
  if (rank == 1) {
    EXPECT(OFFRAMP_PEER_LOST, run(group, (offramp_call){.collective = OFFRAMP_RECEIVE, .type = OFFRAMP_I32}));
    return;
  }
  offramp_request* request = start(group, SUM(.buffer = input, .count = LARGE, .into = output, .into_count = LARGE));
  shutdown(lane, SHUT_RDWR);
  EXPECT(OFFRAMP_UNAVAILABLE, finish(request));
  assert(!is_mapped_shared(input) && !is_mapped_shared(output));
}

int main(int argc, char** argv) {
  bool ran = false;
  join();
  assert(strcmp(offramp_member_node(group, 0), offramp_member_node(group, 1)) != 0 && !offramp_member_node(group, 2));
  SCENARIO(repeats);
  SCENARIO(staged);
  SCENARIO(many);
  SCENARIO(threads);
  SCENARIO(polling);
  SCENARIO(forking);
  SCENARIO(refusals);
  SCENARIO(closing);
  SCENARIO(losing);
  offramp_close(client);
  return !ran;
}
