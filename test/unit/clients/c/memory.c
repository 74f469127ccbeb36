// Two ranks that call on the memory that a program already has.
#define _GNU_SOURCE
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

#define LARGE 100000
#define BYTES (LARGE * sizeof(int32_t))

static int32_t* map_at(void* address, size_t bytes) {
  void* mapped =
      mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);
  assert(mapped != MAP_FAILED);
  return mapped;
}

// No function of the library runs between the start and the result, so nothing on the host can have copied it.
static void sum_unaided(int32_t* values, int base) {
  fill(values, LARGE, base);
  offramp_request* request = start(group, SUM(.buffer = values, .count = LARGE));
  for (size_t at = 0; at < LARGE; at++) {
    while (((volatile int32_t*)values)[at] != size * (base + (int)at) + size * (size - 1) / 2) usleep(1000);
  }
  OK(finish(request));
}

static void anywhere(void) {
  static int32_t in_data[LARGE];
  int32_t on_stack[LARGE], *on_heap = malloc(BYTES);
  sum_unaided(on_heap, 1);
  sum_unaided(in_data, 2);
  sum_unaided(on_stack, 3);
  assert(kib_of("VmPin") < 1024);
  free(on_heap);

  // Nor is the input copied at the start: what rank 0 writes before rank 1 has begun still counts.
  int32_t turn = 0;
  const offramp_call go = {.collective = rank ? OFFRAMP_RECEIVE : OFFRAMP_SEND,
                           .type = OFFRAMP_I32,
                           .root = !rank,
                           .buffer = &turn,
                           .count = 1};
  fill(in_data, LARGE, rank ? 5 : 0);
  if (rank) OK(run(group, go));
  offramp_request* request = start(group, SUM(.buffer = in_data, .count = LARGE));
  if (!rank) fill(in_data, LARGE, 5);
  if (!rank) OK(run(group, go));
  OK(finish(request));
  check_sum(in_data, LARGE, 5);
}

// The old pages stay mapped elsewhere, to show that nothing reaches them any more.
static void remapped(void) {
  int32_t *values = map_at(NULL, BYTES), *old = map_at(NULL, BYTES);
  for (int step = 0; step < 6; step++) {
    sum_in_place(values, LARGE, step);
    if (step > 0) check_sum(old, LARGE, step - 1);
    assert(mremap(values, BYTES, BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, old) == old);
    map_at(values, BYTES);
  }
  for (int step = 0; step < 2; step++) {
    OK(offramp_register(client, values, BYTES));
    EXPECT(OFFRAMP_INVALID_ARGUMENT, offramp_register(client, values + 1, 4));
    EXPECT(OFFRAMP_INVALID_ARGUMENT, offramp_free(client, values));
    sum_in_place(values + 1, LARGE - 1, step);
    offramp_request* request = start(group, SUM(.buffer = values, .count = LARGE));
    EXPECT(OFFRAMP_FAILED_PRECONDITION, offramp_deregister(client, values));
    OK(finish(request));
    OK(offramp_deregister(client, values));
    munmap(values, BYTES);
    map_at(values, BYTES);
  }
}

static void unaligned(void) {
  char *from = (char*)map_at(NULL, BYTES + 64), *to = (char*)map_at(NULL, BYTES + 64);
  int32_t* aligned = malloc(BYTES);
  for (int skip = 1; skip < 8; skip++) {
    const size_t count = skip % 2 ? LARGE - skip : skip;
    fill(aligned, count, skip);
    memcpy(from + skip, aligned, 4 * count);
    memset(to, 0x5a, BYTES + 64);
    OK(run(group, SUM(.buffer = from + skip, .count = count, .into = to + 9 - skip, .into_count = count)));
    memcpy(aligned, to + 9 - skip, 4 * count);
    check_sum(aligned, count, skip);
    assert(to[8 - skip] == 0x5a && to[9 - skip + 4 * count] == 0x5a);
  }
  free(aligned);
}

static void read_only(void) {
  static const int32_t constants[LARGE] = {[0] = 3, [LARGE - 1] = 4};
  int32_t *input = map_at(NULL, BYTES), *output = map_at(NULL, BYTES);
  fill(input, LARGE, 7);
  mprotect(input, BYTES, PROT_READ);
  OK(run(group, SUM(.buffer = input, .count = LARGE, .into = output, .into_count = LARGE)));
  check_sum(output, LARGE, 7);
  OK(run(
      group,
      (offramp_call){
          .collective = OFFRAMP_BROADCAST, .type = OFFRAMP_I32, .buffer = rank ? output : constants, .count = LARGE}));
  assert(rank == 0 || memcmp(output, constants, BYTES) == 0);
}

static void mapped_file(void) {
  FILE* file = tmpfile();
  assert(ftruncate(fileno(file), BYTES) == 0);
  int32_t* values = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0);
  sum_in_place(values, LARGE, 9);
  int32_t last;
  assert(pread(fileno(file), &last, 4, BYTES - 4) == 4 && last == values[LARGE - 1]);
}

typedef struct {
  pid_t pid;
  int go;
} child;

// The child waits until its parent has moved on, and must still see the data from the fork. Then it overwrites its
// copy.
static child fork_over(int32_t* values, size_t count, bool settled) {
  int32_t* seen = memcpy(malloc(4 * count), values, 4 * count);
  int pipe_ends[2];
  assert(pipe(pipe_ends) == 0);
  const pid_t pid = fork();
  if (pid == 0) {
    if (!settled) memcpy(seen, values, 4 * count);
    assert(read(pipe_ends[0], &(char){0}, 1) == 1 && memcmp(seen, values, 4 * count) == 0);
    memset(values, 0xff, 4 * count);
    _exit(0);
  }
  free(seen);
  close(pipe_ends[0]);
  return (child){pid, pipe_ends[1]};
}

static void release(child child) {
  int status;
  assert(write(child.go, "", 1) == 1 && waitpid(child.pid, &status, 0) == child.pid && status == 0);
  close(child.go);
}

static void forks(void) {
  enum { COUNT = 1 << 20 };
  int32_t* kinds[] = {malloc(4 * COUNT), allocate(COUNT), map_at(NULL, 4 * COUNT)};
  OK(offramp_register(client, kinds[2], 4 * COUNT));
  for (int round = 0; round < 6; round++) {
    int32_t* values = kinds[round % 3];
    fill(values, COUNT, round);
    const child before = fork_over(values, COUNT, true);
    offramp_request* request = start(group, SUM(.buffer = values, .count = COUNT));
    const child during = fork_over(values, COUNT, false);
    OK(finish(request));
    const child after = fork_over(values, COUNT, true);
    check_sum(values, COUNT, round);
    sum_in_place(values, COUNT, 100);
    release(before);
    release(during);
    release(after);
    check_sum(values, COUNT, 100);
  }
  free(kinds[0]);
}

static void bad_pointers(void) {
  const size_t page = getpagesize();
  int32_t *good = map_at(NULL, BYTES), *sealed = map_at(NULL, BYTES), *hidden = map_at(NULL, BYTES);
  int32_t *holed = map_at(NULL, BYTES), *cut = map_at(NULL, BYTES);
  mprotect(sealed, BYTES, PROT_READ);
  mprotect(hidden, BYTES, PROT_NONE);
  munmap((char*)holed + page, page);
  mprotect((char*)cut + BYTES / page * page, page, PROT_NONE);
  const offramp_call wrongs[] = {
      SUM(.buffer = (void*)64, .count = LARGE),
      SUM(.buffer = (void*)64, .count = 1),
      SUM(.buffer = (void*)0xdeadbeefdeadbee0, .count = LARGE),
      SUM(.buffer = (void*)-8, .count = LARGE),
      SUM(.buffer = sealed, .count = LARGE),
      SUM(.buffer = sealed, .count = 1),
      SUM(.buffer = good, .count = LARGE, .into = sealed, .into_count = LARGE),
      SUM(.buffer = hidden, .count = LARGE, .into = good, .into_count = LARGE),
      SUM(.buffer = holed, .count = LARGE),
      SUM(.buffer = cut, .count = LARGE),
  };
  for (size_t at = 0, count; at < sizeof wrongs / sizeof *wrongs; at++) {
    EXPECT(OFFRAMP_INVALID_ARGUMENT, run(group, rank ? wrongs[at] : SUM(.buffer = good, .count = wrongs[at].count)));
    assert(offramp_error_is_refusal() && *offramp_error_ranks(&count) == 1 && count == 1);
    assert(strstr(offramp_error_message(), "this process cannot"));
  }
  sum_in_place(good, LARGE, 0);
}

// On the dma link, where nothing is pinned: only the DPU can find that a page has gone.
static void gone_midway(void) {
  int32_t* values = map_at(NULL, BYTES);
  size_t count;
  if (rank) mprotect((char*)values + 2 * getpagesize(), getpagesize(), PROT_READ);
  const offramp_code code = run(group, SUM(.buffer = values, .count = LARGE));
  // Rank 0 may have had its result by then.
  EXPECT(OFFRAMP_INVALID_ARGUMENT, code || rank ? code : barrier());
  assert(!offramp_error_is_refusal() && *offramp_error_ranks(&count) == 1 && count == 1);
  assert(strstr(offramp_error_message(), "the engine of rank 1 cannot write its memory at 0x"));
}

// Rank 0 freezes its DPU, whose pid is in DPU_PID, as soon as that has begun to write.
static void frozen(void) {
  enum { COUNT = 4 << 20, POISON = 0x2b };
  const pid_t dpu = atoi(getenv("DPU_PID"));
  int32_t *input = malloc(4 * COUNT), *output = calloc(COUNT, 4);
  fill(input, COUNT, 1);
  OK(barrier());
  offramp_request* request = start(group, SUM(.buffer = input, .count = COUNT, .into = output, .into_count = COUNT));
  if (rank == 0) {
    while (!((volatile int32_t*)output)[0]) continue;
    kill(dpu, SIGSTOP);
  }
  const offramp_code code = finish(request);
  if (rank == 0) {
    const bool midway = output[COUNT - 1] == 0;
    memset(output, POISON, 4 * COUNT);
    kill(dpu, SIGCONT);
    sleep(1);
    for (size_t at = 0; at < 4 * COUNT; at++) assert(((volatile char*)output)[at] == POISON);
    assert(midway);
  }
  EXPECT(OFFRAMP_PEER_LOST, code);
}

// Each size is new. The agent allows each user 16 MiB.
static void growing(void) {
  enum { LEAST = 1 << 20, STEP = 60011, STEPS = 25 };
  int32_t* values = map_at(NULL, 4 * (LEAST + STEP * STEPS));
  for (int step = 0; step < STEPS; step++) sum_in_place(values, LEAST + STEP * step, step);
  assert(kib_of("RssShmem") <= (is_direct() ? 0 : 16 << 10));
}

int main(int argc, char** argv) {
  bool ran = false;
  join();
  SCENARIO(anywhere);
  SCENARIO(remapped);
  SCENARIO(unaligned);
  SCENARIO(read_only);
  SCENARIO(mapped_file);
  SCENARIO(forks);
  SCENARIO(bad_pointers);
  SCENARIO(gone_midway);
  SCENARIO(frozen);
  SCENARIO(growing);
  offramp_close(client);
  return !ran;
}
