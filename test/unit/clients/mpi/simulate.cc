// Usage: simulate SEED BYTES DEPTH NOISE, then CALLS MPI DPU COMPUTE for each phase of a program, in microseconds.
// Runs the shim's meter and policy on a model, and prints the program's time with them, on MPI, and on the DPUs.
//
// The program starts DEPTH calls, computing after each, and then waits for them. MPI moves data only in the wait.
#include <cstdio>
#include <cstdlib>
#include <random>

#include "choice/meter.h"

using namespace shim;

static double run(int argc, char** argv, int forced) {
  std::mt19937_64 random(atoi(argv[1]));
  const int64_t bytes = atol(argv[2]), depth = atol(argv[3]);
  // Now and then the rank loses its core.
  const auto noisy = [&, noise = atof(argv[4])](double microseconds) {
    const double draw = std::uniform_real_distribution()(random);
    return 1000 * microseconds * (1 + noise * draw + (draw > 0.99 ? 20 * noise : 0));
  };
  Meter meter;
  Policy policy;
  const Epochs epochs(bytes);
  Ballot vote;
  int64_t calls = 0, voted_at = 0, first = -1, next_vote = epochs.length(0);
  double now = 0;
  for (char** phase = argv + 5; phase < argv + argc; phase += 4) {
    for (const int64_t end = calls + atol(phase[0]); calls < end;) {
      double dpu_done = 0, left_to_mpi = 0;
      for (int i = 0; i < depth; i++) {
        if (calls == first) policy.count(vote, voted_at, first);
        const bool on_dpu = forced < 0 ? policy.goes_to_dpu(calls) : forced;
        meter.start(now, bytes, on_dpu);
        if (on_dpu) dpu_done = std::max(dpu_done, now) + noisy(atof(phase[2]));
        if (on_dpu) meter.charge(now, now + 50'000, 0), now += 50'000;
        if (!on_dpu) left_to_mpi += noisy(atof(phase[1]));
        if (++calls == next_vote) {
          vote = meter.vote(), voted_at = calls;
          first = calls + epochs.length(calls) / 2, next_vote = calls + epochs.length(calls);
        }
        now += noisy(atof(phase[3]));
      }
      const double done = std::max(now + left_to_mpi, dpu_done);
      meter.charge(now, done, depth);
      now = done;
    }
  }
  return now;
}

int main(int argc, char** argv) { printf("%f %f %f\n", run(argc, argv, -1), run(argc, argv, 0), run(argc, argv, 1)); }
