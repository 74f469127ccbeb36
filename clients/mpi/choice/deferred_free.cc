#include "deferred_free.h"

#include <chrono>
#include <list>
#include <mutex>
#include <utility>

#include "choice.h"

namespace shim {
namespace {

constexpr auto kLongestWait = 1s;

struct Postponed {
  std::mutex mutex;
  std::list<std::pair<std::function<bool()>, std::function<int()>>> all;
};

void free_postponed() {
  auto& postponed = singleton<Postponed>();
  std::unique_lock lock(postponed.mutex);
  auto all = std::exchange(postponed.all, {});
  lock.unlock();
  all.remove_if([](const auto& one) { return one.first() && (one.second(), true); });
  lock.lock();
  postponed.all.splice(postponed.all.end(), all);
}

bool poll_with_timeout(const std::function<bool()>& condition) {
  if (condition()) return true;
  for (const auto end = std::chrono::steady_clock::now() + kLongestWait; std::chrono::steady_clock::now() < end;) {
    if (condition()) return true;
  }
  return false;
}

}  // namespace

int free_after_votes(std::function<bool()> test_votes, std::function<int()> free) {
  free_postponed();
  if (poll_with_timeout(test_votes)) return free();
  auto& postponed = singleton<Postponed>();
  std::lock_guard lock(postponed.mutex);
  postponed.all.emplace_back(std::move(test_votes), std::move(free));
  return MPI_SUCCESS;
}

void finish_votes() {
  // Other ranks may need these decisions to finish their calls, and MPI_Finalize waits for those ranks anyway.
  while (Choice::any_has_undecided_calls()) Choice::test_all_votes();
  // The wait is bounded, as a vote never completes if the program left an earlier collective unmatched.
  poll_with_timeout(Choice::test_all_votes);
  free_postponed();
}

}  // namespace shim
