// What only the guest can show of a direct rank. test/unit/clients/c/memory.c has what holds on any link.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../../../unit/clients/c/support.h"

// Enough for two stripes; and a count whose bytes no other pin has.
#define STRIPED (256 * 1024 + 1024)
#define COUNT 25013
#define BYTES (COUNT * sizeof(int32_t))

// Lets the test look at this process.
static void pause_at(const char* place) {
  puts(place);
  assert(getchar() == '\n');
}

static long pinned_kib(void) { return kib_of("VmPin"); }

static bool maps_a_segment(void) {
  char line[512];
  bool found = false;
  FILE* maps = fopen("/proc/self/maps", "r");
  while (fgets(line, sizeof line, maps)) found |= strstr(line, "memfd:") != NULL;
  fclose(maps);
  return found;
}

static void expect_blame(int blamed, const char* text) {
  size_t count;
  if (*offramp_error_ranks(&count) == (uint32_t)blamed && count == 1 && strstr(offramp_error_message(), text)) return;
  fprintf(stderr, "the error is wrong: %s\n", offramp_error_message());
  exit(1);
}

static void pins(void) {
  const long idle = pinned_kib(), kib = BYTES / 1024;
  int32_t *input = malloc(BYTES), *output = malloc(BYTES);
  fill(input, COUNT, 1);
  offramp_request* request = start(group, SUM(.buffer = input, .count = COUNT, .into = output, .into_count = COUNT));
  assert(pinned_kib() >= idle + 2 * kib && !maps_a_segment());
  pause_at("calling");
  OK(finish(request));
  check_sum(output, COUNT, 1);
  assert(pinned_kib() == idle);

  int32_t* known[] = {allocate(COUNT), input};
  OK(offramp_register(client, input, BYTES));
  for (int round = 0; round < 4; round++) sum_in_place(known[round % 2] + round, COUNT - 4, round);
  assert(pinned_kib() >= idle + 2 * kib && !maps_a_segment());
  OK(offramp_free(client, known[0]));
  OK(offramp_deregister(client, input));
  assert(pinned_kib() == idle);
}

// A file that is open only for reading cannot be pinned.
static void unpinnable(void) {
  char path[32];
  int32_t* values = malloc(BYTES);
  FILE* file = tmpfile();
  fill(values, COUNT, 2);
  assert(write(fileno(file), values, BYTES) == BYTES);
  snprintf(path, sizeof path, "/proc/self/fd/%d", fileno(file));
  const void* mapped = mmap(NULL, BYTES, PROT_READ, MAP_SHARED, open(path, O_RDONLY), 0);
  const long idle = pinned_kib();
  OK(run(group, SUM(.buffer = mapped, .count = COUNT, .into = values, .into_count = COUNT)));
  check_sum(values, COUNT, 2);
  // The copy that stood in for it is kept for the next call.
  assert(pinned_kib() > idle);
}

static void striped(void) {
  sum_in_place(malloc(4 * STRIPED), STRIPED, 3);
  pause_at("summed");
  OK(barrier());
}

// The buffer shares its pages with the stack that the child runs on.
static void fork_safe(void) {
  int32_t values[COUNT];
  fill(values, COUNT, 4);
  offramp_request* request = start(group, SUM(.buffer = values, .count = COUNT));
  const pid_t child = fork();
  if (child == 0) {
    memset(values, 0, BYTES);
    offramp_close(client);
    OK(offramp_connect(NULL, &client));
    OK(offramp_join(client, &(offramp_join_options){.name = "children"}, &request));
    group = group_of(request);
    assert(is_direct());
    sum_in_place(values, COUNT, 5);
    offramp_close(client);
    _exit(0);
  }
  int status;
  assert(waitpid(child, &status, 0) == child && status == 0);
  OK(finish(request));
  check_sum(values, COUNT, 4);
  sum_in_place(values, COUNT, 6);
}

static const void* forged;

// In a Pointer, the key comes just before the tag and the varint of the address.
ssize_t sendmsg(int fd, const struct msghdr* message, int flags) {
  uint8_t field[11] = {2 << 3}, *end = field + 1;
  for (uintptr_t rest = (uintptr_t)forged; rest; rest >>= 7) *end++ = rest | (rest >> 7 ? 0x80 : 0);
  uint8_t* found = forged ? memmem(message->msg_iov->iov_base, message->msg_iov->iov_len, field, end - field) : NULL;
  if (found) found[-1] ^= 0x40;
  return syscall(SYS_sendmsg, fd, message, flags);
}

static void forge(const char* verb) {
  int32_t *input = calloc(STRIPED, 4), *output = calloc(STRIPED, 4);
  char expected[64];
  if (rank == 1) forged = *verb == 'r' ? input : output;
  EXPECT(OFFRAMP_INVALID_ARGUMENT,
         run(group, SUM(.buffer = input, .count = STRIPED, .into = output, .into_count = STRIPED)));
  snprintf(expected, sizeof expected, "the engine of rank 1 cannot %s its memory at 0x", verb);
  expect_blame(1, expected);
  forged = NULL;
}

// The second group shows that a process whose lane has broken gets another.
static void forged_keys(void) {
  forge("read");
  offramp_request* request;
  OK(offramp_join(client, &(offramp_join_options){.name = "second"}, &request));
  group = group_of(request);
  assert(is_direct());
  forge("write");
}

// Rank 1 dies once its DPU has begun to write.
static void killed(void) {
  enum { LONG = 4 * STRIPED };
  int32_t *input = malloc(4 * LONG), *output = calloc(LONG, 4);
  fill(input, LONG, 1);
  offramp_request* request = start(group, SUM(.buffer = input, .count = LONG, .into = output, .into_count = LONG));
  while (rank == 1 && !((volatile int32_t*)output)[0]) usleep(1000);
  if (rank == 1) raise(SIGKILL);
  EXPECT(OFFRAMP_PEER_LOST, finish(request));
  expect_blame(1, "rank 1");
}

// Rank 1 is stopped until rank 0 has its result.
static void stopped(void) {
  int32_t* values = malloc(4 * STRIPED);
  fill(values, STRIPED, 7);
  offramp_request* request = start(group, SUM(.buffer = values, .count = STRIPED));
  if (rank == 1) raise(SIGSTOP);
  OK(finish(request));
  check_sum(values, STRIPED, 7);
  puts("summed");
}

static void indirect(void) {
  sum_in_place(malloc(BYTES), COUNT, 8);
  assert(pinned_kib() == 0);
  pause_at("summed");
}

static void joins(void) { pause_at("joined"); }

// As a rank of another launcher would: it is of this user, and descends from neither this process nor the lab.
static bool can_a_stranger_read(void) {
  static char byte;
  const pid_t self = getpid();
  int ends[2];
  assert(pipe(ends) == 0);
  const pid_t parent = fork();
  if (parent == 0) {
    if (fork() != 0) _exit(0);
    while (getppid() != 1) usleep(1000);
    const struct iovec place = {&byte, 1};
    byte = syscall(SYS_process_vm_readv, self, &place, 1, &place, 1, 0) == 1;
    _exit(write(ends[1], &byte, 1) != 1);
  }
  assert(waitpid(parent, NULL, 0) == parent && read(ends[0], &byte, 1) == 1);
  return byte;
}

// Rank 1 has let any process in, as Open MPI does.
static void yama(void) {
  sum_in_place(malloc(BYTES), COUNT, 9);
  assert(can_a_stranger_read() == (rank == 1));
}

int main(int argc, char** argv) {
  bool ran = false;
  if (getenv("ANY_PTRACER")) assert(prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0) == 0);
  if (getenv("FORK_INIT")) assert(((int (*)(void))dlsym(dlopen("libibverbs.so.1", RTLD_NOW), "ibv_fork_init"))() == 0);
  join();
  SCENARIO(pins);
  SCENARIO(unpinnable);
  SCENARIO(striped);
  SCENARIO(fork_safe);
  SCENARIO(forged_keys);
  SCENARIO(killed);
  SCENARIO(stopped);
  SCENARIO(indirect);
  SCENARIO(joins);
  SCENARIO(yama);
  offramp_close(client);
  assert(pinned_kib() == 0);
  return !ran;
}
