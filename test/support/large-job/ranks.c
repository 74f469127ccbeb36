// A job of many ranks, each a process with its own client. Every line of its input names a step, which all ranks then
// take at once. It answers with "ok", or with the first rank's complaint.
// Usage: ranks SIZE block|cyclic RENDEZVOUS SOCKET...
#define _GNU_SOURCE
#include <offramp.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_RANKS 4096
#define TIMEOUT_MS 100000

static struct {
  char step[32], complaint[1024];
  int complained;
  sem_t done, start[MAX_RANKS];
} * shared;

static int size, rank, nodes, cyclic, victim;
static const char *rendezvous, *socket_path;
static offramp_client* client;
static offramp_group* group;

static int node_of(int of) { return cyclic ? of % nodes : of * nodes / size; }
static bool is(const char* step) { return strcmp(shared->step, step) == 0; }

static const char* await(offramp_code code, offramp_request** request, offramp_group** made) {
  offramp_result result;
  if (code || offramp_wait(*request, OFFRAMP_FOREVER, &result)) return offramp_error_message();
  if (made) *made = result.group;
  return NULL;
}

// The members of `in` must be the job's ranks from `first` on, `stride` apart, but for `missing`.
static const char* check(offramp_group* in, int first, int stride, int missing) {
  int64_t sums[] = {rank, (int64_t)rank * offramp_rank(in)}, expected[2] = {0}, count = 0;
  for (int other = first; other < size; other += stride) {
    if (other != missing) expected[0] += other, expected[1] += other * count++;
  }
  offramp_request* request;
  const offramp_call call = {.collective = OFFRAMP_ALLREDUCE, .type = OFFRAMP_I64, .buffer = sums, .count = 2};
  const char* error = await(offramp_start(in, &call, &request), &request, NULL);
  if (error) return error;
  if (offramp_why_not_direct(in) && !getenv("OFFRAMP_DIRECT")) return offramp_why_not_direct(in);
  char node[16];
  snprintf(node, sizeof node, "node%d", node_of(rank));
  if (strcmp(offramp_member_node(in, offramp_rank(in)), node) != 0) return "it is on the wrong node";
  return offramp_size(in) == count && memcmp(sums, expected, sizeof sums) == 0 ? NULL : "the members are wrong";
}

static const char* lose_a_rank(void) {
  if (rank == victim) sem_post(&shared->done), raise(SIGKILL);
  offramp_request* request;
  const offramp_call call = {.collective = OFFRAMP_BARRIER};
  const char* error = await(offramp_start(group, &call, &request), &request, NULL);
  if (!error) return "a barrier passed without a rank";
  size_t count;
  const uint32_t* blamed = offramp_error_ranks(&count);
  char where[64];
  snprintf(where, sizeof where, "rank %d is on node%d", victim, node_of(victim));
  return count == 1 && (int)blamed[0] == victim && strstr(error, where) ? NULL : error;
}

static const char* take_step(void) {
  static offramp_group* child;
  static int missing = -1;
  offramp_request* request;
  const offramp_join_options options = {"large", rank, size, "large", rendezvous, 0, 0, TIMEOUT_MS, TIMEOUT_MS};
  if (is("connect")) return offramp_connect(socket_path, &client) ? offramp_error_message() : NULL;
  if (is("join")) return await(offramp_join(client, &options, &request), &request, &group);
  if (is("call")) return check(group, 0, 1, missing);
  if (is("dup")) return await(offramp_create_group(group, NULL, 0, 1, 0, &request), &request, &child);
  if (is("call the dup")) return check(child, 0, 1, -1);
  if (is("split")) return await(offramp_split(group, rank % 3, 0, 0, &request), &request, &child);
  if (is("call the split")) return check(child, rank % 3, 3, -1);
  if (is("leave the subgroup")) return offramp_leave(child), NULL;
  if (is("lose a rank")) return missing = victim, lose_a_rank();
  if (is("shrink")) return await(offramp_shrink(group, TIMEOUT_MS, &request), &request, &group);
  if (is("close")) return offramp_close(client), NULL;
  return "there is no such step";
}

static void be_a_rank(void) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // On real nodes each rank has a core, and takes none from the agents.
  sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0});
  for (;; sem_post(&shared->done)) {
    sem_wait(&shared->start[rank]);
    const char* complaint = take_step();
    if (complaint && !__atomic_exchange_n(&shared->complained, 1, __ATOMIC_SEQ_CST)) {
      snprintf(shared->complaint, sizeof shared->complaint, "rank %d: %s", rank, complaint);
    }
  }
}

int main(int count, char** words) {
  size = atoi(words[1]), cyclic = strcmp(words[2], "cyclic") == 0, rendezvous = words[3], nodes = count - 4;
  victim = size / 3;
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  sem_init(&shared->done, 1, 0);
  static pid_t pids[MAX_RANKS];
  for (rank = 0; rank < size; rank++) {
    sem_init(&shared->start[rank], 1, 0);
    socket_path = words[4 + node_of(rank)];
    if ((pids[rank] = fork()) < 0) return perror("fork"), 1;
    if (pids[rank] == 0) be_a_rank();
  }
  for (int alive = size;
       puts(shared->complained ? shared->complaint : "ok"), fflush(stdout), scanf(" %31[^\n]", shared->step) == 1;) {
    for (int at = 0; at < size; at++) sem_post(&shared->start[at]);
    for (int left = alive; left > 0; left--) sem_wait(&shared->done);
    alive -= is("lose a rank");
  }
  for (int at = 0; at < size; at++) kill(pids[at], SIGKILL);
  while (wait(NULL) > 0) continue;
  return 0;
}
