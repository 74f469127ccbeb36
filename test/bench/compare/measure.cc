// One rank of a comparison, with the one library that it is linked to. Rank 0 prints a line of JSON for each size.
// Usage: PROGRAM COLLECTIVE SECONDS CORES_PER_RANK BYTES[:WORK_SECONDS]...
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <map>
#include <string>

#include "library.h"

namespace {

constexpr int kFewestCalls = 5;

double Seconds(clockid_t clock = CLOCK_MONOTONIC) {
  timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

// Returns when it stopped.
double Spin(clockid_t clock, double from, double seconds) {
  double now = from;
  while (now - from < seconds) now = Seconds(clock);
  return now;
}

// Whole numbers, whose sums are exact in any order.
float Value(int rank, size_t index) { return index % 2053 + rank; }

float Expected(const Library& library, const Call& call, size_t index) {
  const size_t block = call.count / library.size;
  switch (call.collective) {
    case Collective::kAllreduce:
      return library.size * Value(0, index) + library.size * (library.size - 1) / 2;
    case Collective::kAlltoall:
      return Value(index / block, library.rank * block + index % block);
    case Collective::kAllgather:
      return Value(index / block, index % block);
    default:
      return Value(0, index);
  }
}

// Leaves zeros, which stay finite however often they are summed.
template <typename Run>
void Check(const Library& library, const Call& call, Run run) {
  std::fill_n(call.output, call.count, -1);
  for (size_t index = 0; index < call.count; index++) call.input[index] = Value(library.rank, index);
  run();
  for (size_t index = 0; index < call.count; index++) {
    if (call.output[index] == Expected(library, call, index)) continue;
    std::fprintf(stderr, "wrong result on rank %d: element %zu is %g\n", library.rank, index, call.output[index]);
    std::exit(1);
  }
  std::fill_n(call.input, call.count, 0);
}

// Per call: the slowest rank's time, and the CPU of a rank with its agent.
struct Cost {
  double seconds, cpu;
};

template <typename Run>
Cost Repeat(Library& library, int calls, Run run) {
  const auto cpu_now = [&] { return Seconds(CLOCK_PROCESS_CPUTIME_ID) + library.AgentCpuSeconds(); };
  library.Sum(0);
  run();
  const double cpu_before = cpu_now(), began = Seconds();
  for (int done = 0; done < calls; done++) run();
  const double seconds = Seconds() - began, cpu = cpu_now() - cpu_before;
  return {library.Max(seconds / calls), library.Sum(cpu / calls) / library.size};
}

// Warms up for at least half of `seconds`, and returns how many calls fit in them.
template <typename Run>
int WarmUp(Library& library, double seconds, Run run) {
  for (int calls = 2;; calls *= 2) {
    const double each = Repeat(library, calls, run).seconds;
    if (4 * calls * each >= seconds) return std::max<int>(kFewestCalls, seconds / each);
  }
}

void Measure(Library& library, const Call& call, double seconds, double cores_per_rank, double work) {
  const auto start_and_wait = [&] { library.Start(call), library.Wait(); };
  const auto block = [&] { return library.Block(call); };
  Check(library, call, start_and_wait);
  const int calls = WarmUp(library, seconds, start_and_wait);
  const Cost pure = Repeat(library, calls, start_and_wait);
  Cost blocking = pure;
  if (block()) {
    Check(library, call, block);
    blocking = Repeat(library, calls, block);
  }

  // Overlap, as the OSU benchmarks define it.
  const int rounds = std::max(kFewestCalls, calls / 2);
  double overall = 0, compute = 0;
  for (int done = 0; done < rounds; done++) {
    library.Sum(0);
    const double began = Seconds();
    library.Start(call);
    const double started = Seconds();
    compute += Spin(CLOCK_MONOTONIC, started, pure.seconds) - started;
    library.Wait();
    overall += Seconds() - began;
  }
  overall = library.Sum(overall / rounds) / library.size;
  compute = library.Sum(compute / rounds) / library.size;

  // A step's work is CPU time, so that it is the same however many ranks share a core.
  if (work == 0) work = std::min(pure.seconds, blocking.seconds) * std::min(1.0, cores_per_rank);
  const auto compute_step = [&] { Spin(CLOCK_THREAD_CPUTIME_ID, Seconds(CLOCK_THREAD_CPUTIME_ID), work); };
  double step = Repeat(library, rounds, [&] { library.Start(call), compute_step(), library.Wait(); }).seconds;
  if (block()) step = std::min(step, Repeat(library, rounds, [&] { block(), compute_step(); }).seconds);

  if (library.rank != 0) return;
  std::printf(
      "{\"bytes\": %zu, \"pureSeconds\": %g, \"blockingSeconds\": %g, \"hostCpuSecondsPerCall\": %g, "
      "\"overallSeconds\": %g, \"computeSeconds\": %g, \"workSeconds\": %g, \"stepSeconds\": %g}\n",
      call.count * sizeof(float), pure.seconds, blocking.seconds, std::min(pure.cpu, blocking.cpu), overall, compute,
      work, step);
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, Collective> collectives{{"allreduce", Collective::kAllreduce},
                                                      {"alltoall", Collective::kAlltoall},
                                                      {"broadcast", Collective::kBroadcast},
                                                      {"allgather", Collective::kAllgather}};
  const Collective collective = collectives.at(argc > 4 ? argv[1] : "");
  const bool in_place = collective == Collective::kAllreduce || collective == Collective::kBroadcast;
  const auto library = Open();
  for (int at = 4; at < argc; at++) {
    size_t bytes = 0;
    double work = 0;
    std::sscanf(argv[at], "%zu:%lf", &bytes, &work);
    const size_t blocks = in_place ? 1 : library->size;
    const size_t count = blocks * std::max<size_t>(1, bytes / sizeof(float) / blocks);
    float* const input = library->Allocate(count);
    float* const output = in_place ? input : library->Allocate(count);
    Measure(*library, {collective, input, output, count}, std::atof(argv[2]), std::atof(argv[3]), work);
    library->Free(input);
    if (!in_place) library->Free(output);
  }
  library->Sum(0);
}
