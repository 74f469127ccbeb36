#include "fallback.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

namespace shim {
namespace {

struct Fallbacks {
  // Guards `with_steps`, and each Fallback's `steps_`.
  std::mutex mutex;
  std::vector<std::shared_ptr<Fallback>> with_steps;

  // Not a mutex, as a step calls MPI, which may call us back.
  std::atomic<bool> stepping = false;
};

}  // namespace

void Fallback::enqueue(Step step) {
  auto& all = singleton<Fallbacks>();
  std::lock_guard lock(all.mutex);
  if (steps_.empty()) all.with_steps.push_back(shared_from_this());
  steps_.push_back(std::move(step));
  step_count_++;
  all_step_count_++;
}

void Fallback::run_steps() {
  auto& all = singleton<Fallbacks>();
  for (;;) {
    // The step is destroyed after the lock is released.
    std::list<Step> done;
    std::unique_lock lock(all.mutex);
    Step& step = steps_.front();
    lock.unlock();
    if (!step()) return;
    lock.lock();
    done.splice(done.end(), steps_, steps_.begin());
    step_count_--;
    all_step_count_--;
    if (!steps_.empty()) continue;
    all.with_steps.erase(std::find(all.with_steps.begin(), all.with_steps.end(), shared_from_this()));
    return;
  }
}

void Fallback::run_all_steps() {
  auto& all = singleton<Fallbacks>();
  if (!any_has_steps() || all.stepping.exchange(true)) return;
  std::unique_lock lock(all.mutex);
  const auto with_steps = all.with_steps;
  lock.unlock();
  for (const auto& fallback : with_steps) fallback->run_steps();
  all.stepping = false;
}

void Fallback::abandon_all_steps() {
  auto& all = singleton<Fallbacks>();
  std::lock_guard lock(all.mutex);
  // The remaining steps are leaked, as their calls may still be pending.
  new auto(std::exchange(all.with_steps, {}));
  all_step_count_ = 0;
}

}  // namespace shim
