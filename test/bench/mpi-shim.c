// An ordinary MPI program on memory from malloc, for test/bench/mpi-shim.js. Rank 0 prints its figures as JSON.
// Usage: mpi-shim allreduce|alltoall BYTES SECONDS CORES_PER_RANK [WORK_SECONDS AGENT_PID]
// With the last two it measures only non-blocking calls, which are what the shim offloads, and adds the agent's CPU.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { kFewestCalls = 4 };

static int rank, size, count, exchanging, offloading;
static long started_calls;
static float *in, *out;
static clockid_t agent_clock;
// Of CPU time, so that a step's work is the same however many ranks share a core.
static double work_seconds;

static double now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static double agent_cpu(void) { return offloading ? now(agent_clock) : 0; }

static double across(MPI_Op op, double value) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, op, MPI_COMM_WORLD);
  return value;
}

static double mean(double value) { return across(MPI_SUM, value) / size; }
static double least(double a, double b) { return a < b ? a : b; }

static void spin_on(clockid_t clock, double seconds) {
  for (const double end = now(clock) + seconds; now(clock) < end;) continue;
}

static void spin(double seconds) { spin_on(CLOCK_MONOTONIC, seconds); }
static void idle(double seconds) { nanosleep(&(struct timespec){seconds, (seconds - (long)seconds) * 1e9}, NULL); }
static void work(void) { spin_on(CLOCK_THREAD_CPUTIME_ID, work_seconds); }

static MPI_Request start(void) {
  MPI_Request request;
  if (exchanging) MPI_Ialltoall(in, count / size, MPI_FLOAT, out, count / size, MPI_FLOAT, MPI_COMM_WORLD, &request);
  if (!exchanging) MPI_Iallreduce(in, out, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, &request);
  started_calls++;
  return request;
}

static void finish(MPI_Request request) { MPI_Wait(&request, MPI_STATUS_IGNORE); }

static void nonblocking_call(void) { finish(start()); }

static void blocking_call(void) {
  if (exchanging) MPI_Alltoall(in, count / size, MPI_FLOAT, out, count / size, MPI_FLOAT, MPI_COMM_WORLD);
  if (!exchanging) MPI_Allreduce(in, out, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static void nonblocking_step(void) {
  const MPI_Request request = start();
  work();
  finish(request);
}

static void blocking_step(void) { blocking_call(), work(); }

// Whole numbers, whose sums are exact in any order.
static float value(int of_rank, int index) { return index % 2053 + of_rank; }

// Leaves a wrong result for the next check to find, unless a call replaces it.
static void check(void) {
  for (int i = 0, block = count / size; i < count; i++) {
    const float expected =
        exchanging ? value(i / block, rank * block + i % block) : size * value(0, i) + size * (size - 1) / 2;
    if (out[i] != expected) {
      fprintf(stderr, "wrong result on rank %d: element %d is %g\n", rank, i, out[i]);
      MPI_Abort(MPI_COMM_WORLD, 1);
    }
    out[i] = -1;
  }
}

// Per call: the slowest rank's time, the CPU of a rank with its agent, and the agent's part of that.
struct cost {
  double seconds, cpu, agent_cpu;
};

static struct cost repeat(int calls, void (*run)(void)) {
  MPI_Barrier(MPI_COMM_WORLD);
  run();
  const double agent_before = agent_cpu(), own_before = now(CLOCK_PROCESS_CPUTIME_ID), began = now(CLOCK_MONOTONIC);
  for (int done = 0; done < calls; done++) run();
  const double seconds = now(CLOCK_MONOTONIC) - began, own = now(CLOCK_PROCESS_CPUTIME_ID) - own_before;
  const double agent = agent_cpu() - agent_before;
  const struct cost cost = {across(MPI_MAX, seconds / calls), mean((own + agent) / calls), mean(agent / calls)};
  check();
  return cost;
}

// Plain MPI gets the better of its two forms, in each figure.
static struct cost best(int calls, void (*nonblocking)(void), void (*blocking)(void), double* nonblocking_seconds) {
  const struct cost first = repeat(calls, nonblocking), second = offloading ? first : repeat(calls, blocking);
  if (nonblocking_seconds) *nonblocking_seconds = first.seconds;
  return (struct cost){least(first.seconds, second.seconds), least(first.cpu, second.cpu), first.agent_cpu};
}

// Warms up for at least half of `seconds`, and returns how many calls fit in them.
static int warm_up(double seconds) {
  for (int calls = 1;; calls *= 2) {
    const double each = repeat(calls, nonblocking_call).seconds;
    if (4 * calls * each >= seconds) return seconds / each > kFewestCalls ? seconds / each : kFewestCalls;
  }
}

// Start, `compute` for `seconds`, wait. Returns the time outside `compute`, from which the OSU benchmarks get overlap.
static double exposed(int calls, void (*compute)(double), double seconds) {
  double total = 0;
  for (int done = 0; done < calls; done++) {
    MPI_Barrier(MPI_COMM_WORLD);
    const double began = now(CLOCK_MONOTONIC);
    const MPI_Request request = start();
    const double started = now(CLOCK_MONOTONIC);
    compute(seconds);
    const double computed = now(CLOCK_MONOTONIC);
    finish(request);
    total += started - began + now(CLOCK_MONOTONIC) - computed;
  }
  total = mean(total / calls);
  check();
  return total;
}

static double huge_bytes(void) {
  FILE* totals = fopen("/proc/self/smaps_rollup", "r");
  char line[256];
  double kib = 0;
  while (totals && fgets(line, sizeof line, totals)) sscanf(line, "AnonHugePages: %lf", &kib);
  if (totals) fclose(totals);
  return kib * 1024;
}

static void measure(double seconds, double cores_per_rank) {
  double pure;
  const int calls = warm_up(seconds), steps = calls / 2 > kFewestCalls ? calls / 2 : kFewestCalls;
  const struct cost call = best(calls, nonblocking_call, blocking_call, &pure);
  const double spinning = exposed(steps, spin, pure), idling = exposed(steps, idle, pure);
  // The ranks of one core then compute, between them, for as long as the call takes.
  if (!offloading) work_seconds = call.seconds * least(1, cores_per_rank);
  const double step = best(steps, nonblocking_step, blocking_step, NULL).seconds, huge = mean(huge_bytes());
  if (rank != 0) return;
  printf("{\"seconds\": %g, \"cpuSeconds\": %g, \"nonblockingSeconds\": %g, ", call.seconds, call.cpu, pure);
  printf("\"exposedSeconds\": %g, \"exposedIdleSeconds\": %g, ", spinning, idling);
  printf("\"agentCpuSeconds\": %g, ", call.agent_cpu);
  printf("\"workSeconds\": %g, \"stepSeconds\": %g, ", work_seconds, step);
  printf("\"hugeBytes\": %.0f, \"startedCalls\": %ld}\n", huge, started_calls);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  exchanging = strcmp(argv[1], "alltoall") == 0;
  const int blocks = exchanging ? size : 1, block = atoll(argv[2]) / sizeof *in / blocks;
  count = blocks * (block > 0 ? block : 1);
  offloading = argc > 6;
  if (offloading) work_seconds = atof(argv[5]);
  if (offloading && clock_getcpuclockid(atoi(argv[6]), &agent_clock) != 0) {
    fprintf(stderr, "cannot read the agent's CPU time\n");
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  in = malloc(count * sizeof *in);
  out = malloc(count * sizeof *out);
  for (int i = 0; i < count; i++) in[i] = value(rank, i), out[i] = -1;
  measure(atof(argv[3]), atof(argv[4]));
  return MPI_Finalize();
}
