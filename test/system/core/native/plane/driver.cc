// Runs the data plane with no Node, for the sanitizers: driver SCENARIO FIRST_SEED ROUNDS <RECIPES.
// It prints each round's seed before the round, so the last line names the one that failed.
#include <csignal>
#include <iostream>

#include "calls.h"
#include "copies.h"
#include "fuzz.h"
#include "guards.h"
#include "lanes.h"
#include "programs.h"

using namespace offramp::test;

extern "C" int __real_open(const char* path, int flags, int mode);

// A mutated dma record may name any process's descriptor, and only this one's are the test's to open.
extern "C" int __wrap_open(const char* path, int flags, int mode) {
  if (StartsWith(path, "/proc/") && !StartsWith(path, "/proc/" + std::to_string(getpid()) + "/")) return -1;
  return __real_open(path, flags, mode);
}

namespace {

constexpr int kRoundSeconds = 60;

const std::map<std::string, void (*)(uint64_t)> kScenarios = {
    {"every-shape", EveryShape},     {"aborts", Aborts},
    {"tiny-budget", TinyBudget},     {"copies", Copies},
    {"fuzz-links", FuzzLinks},       {"fuzz-frames", FuzzFrames},
    {"fuzz-programs", FuzzPrograms}, {"bad-records", BadRecords},
    {"bad-calls", BadCalls},         {"floods", Floods},
    {"local-fence", LocalFence},     {"stray-secondary", StraySecondary},
    {"large-rounds", LargeRounds},   {"many-calls", ManyCalls},
    {"far-offsets", FarOffsets},     {"endless-programs", EndlessPrograms},
    {"closed-twice", ClosedTwice},   {"fuzz-lanes", FuzzLanes},
};

size_t OpenDescriptors() {
  size_t count = 0;
  for (int fd = 0; fd < 256; fd++) count += fcntl(fd, F_GETFD) >= 0;
  return count;
}

}  // namespace

int main(int count, char** arguments) {
  CHECK(count == 4, "usage: driver SCENARIO FIRST_SEED ROUNDS <RECIPES");
  // As Node does.
  std::signal(SIGPIPE, SIG_IGN);
  std::ios::sync_with_stdio(false);
  ReadRecipes(std::cin);
  const size_t descriptors = OpenDescriptors();
  const uint64_t first = std::stoull(arguments[2]), rounds = std::stoull(arguments[3]);
  for (uint64_t seed = first; seed < first + rounds; seed++) {
    std::cout << seed << std::endl;
    alarm(kRoundSeconds);
    random_state = seed * 0x2545f4914f6cdd1d;
    kScenarios.at(arguments[1])(seed);
  }
  // This thread may keep a spare pipe.
  CHECK(OpenDescriptors() <= descriptors + 2, "descriptors were left open");
}
