// Compares FreeCompute with a list of single ticks. Prints how many answers it checked, or the first wrong one.
#include <cstdio>
#include <random>

#include "../../../../clients/mpi/profile/overlap.h"

int main() {
  int checked = 0;
  for (int seed = 0; seed < 200; seed++) {
    // A short run stays within the limit on stretches, and must be exact. A long one may only give less.
    const bool is_short = seed % 2;
    std::mt19937 random(seed);
    shim::profile::FreeCompute free;
    std::vector<bool> taken;
    int64_t ours = 0, best = 0;
    for (int step = 0; step < (is_short ? 100 : 3000); step++, checked++) {
      taken.resize(taken.size() + random() % 30);
      const int64_t now = taken.size(), reach = random() % 50 ? 40 : now + 1;
      const int64_t from = std::max<int64_t>(0, now - random() % reach), wanted = random() % 20;
      int64_t left = wanted;
      for (int64_t tick = from; tick < now && left > 0; tick++) left -= !taken[tick], taken[tick] = true;
      best += wanted - left, ours += free.take(from, now, wanted);
      if (ours > best || ours < (is_short ? best : best * 9 / 10)) return printf("seed %d, step %d\n", seed, step);
    }
  }
  printf("%d right\n", checked);
}
