#include "fallback.h"

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "progress.h"

namespace shim {
namespace {

// MPICH has 2,048 communicators in all, and most must stay the program's.
constexpr int kMaxFallbacks = 256;
// Only a program that has left a collective unmatched waits this long.
constexpr auto kFinalizeTimeout = 10s;

struct Fallbacks {
  // Guards these two, and every one's list of steps.
  std::mutex mutex;
  std::vector<std::shared_ptr<Fallback>> with_steps;
  std::vector<MPI_Comm> unused;

  std::atomic<int> count = 0;
  // Not a mutex, as a step calls MPI, which may call us back.
  std::atomic<bool> stepping = false;
};

}  // namespace

Fallback::Fallback() { lasting<Fallbacks>().count++; }

// It may run inside MPI's progress engine, or after MPI_Finalize.
Fallback::~Fallback() {
  auto& all = lasting<Fallbacks>();
  all.count--;
  std::lock_guard lock(all.mutex);
  if (comm_ != MPI_COMM_NULL) all.unused.push_back(comm_);
}

bool Fallback::has_room() { return lasting<Fallbacks>().count < kMaxFallbacks; }

void Fallback::free_unused() {
  auto& all = lasting<Fallbacks>();
  std::unique_lock lock(all.mutex);
  std::vector<MPI_Comm> unused = std::exchange(all.unused, {});
  lock.unlock();
  for (MPI_Comm& comm : unused) PMPI_Comm_free(&comm);
}

std::shared_ptr<Fallback> Fallback::create(MPI_Comm comm) {
  MPI_Group everyone;
  MPI_Comm made;
  PMPI_Comm_group(comm, &everyone);
  // MPI_Comm_dup would run the program's attribute callbacks.
  const int code = real.Comm_create(comm, everyone, &made);
  PMPI_Group_free(&everyone);
  if (code != MPI_SUCCESS) return nullptr;
  const auto fallback = std::make_shared<Fallback>();
  fallback->comm_ = made;
  return fallback;
}

std::shared_ptr<Fallback> Fallback::duplicate(std::shared_ptr<Call> split) {
  const auto child = std::make_shared<Fallback>();
  const auto settled = std::make_shared<std::atomic<bool>>(false);
  child->enqueue([settled] { return settled->load(); });
  // Later steps wait for its end, as Open MPI confuses the messages of MPI_Comm_idup with those of other collectives.
  enqueue([=, request = MPI_Request{MPI_REQUEST_NULL}, made = MPI_Comm{MPI_COMM_NULL}]() mutable {
    if (!split->done) return false;
    if (request == MPI_REQUEST_NULL && split->outcome.code != OFFRAMP_RESOURCE_EXHAUSTED) {
      real.Comm_idup(comm_, &made, &request);
    }
    if (request != MPI_REQUEST_NULL && !test_within_progress(&request)) return false;
    child->comm_ = made;
    return *settled = true;
  });
  return child;
}

void Fallback::follow_errors_of(MPI_Comm comm) {
  MPI_Errhandler handler;
  if (comm_ == MPI_COMM_NULL || PMPI_Comm_get_errhandler(comm, &handler) != MPI_SUCCESS) return;
  PMPI_Comm_set_errhandler(comm_, handler);
  PMPI_Errhandler_free(&handler);
}

void Fallback::enqueue(Step step) {
  auto& all = lasting<Fallbacks>();
  {
    std::lock_guard lock(all.mutex);
    if (steps_.empty()) all.with_steps.push_back(shared_from_this());
    steps_.push_back(std::move(step));
    step_count_++;
    all_step_count_++;
  }
  join_progress_engine();
}

void Fallback::take_steps() {
  auto& all = lasting<Fallbacks>();
  for (;;) {
    // Destroyed once the lock is released.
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

void Fallback::take_all_steps() {
  auto& all = lasting<Fallbacks>();
  if (!any_has_steps() || all.stepping.exchange(true)) return;
  std::unique_lock lock(all.mutex);
  const auto with_steps = all.with_steps;
  lock.unlock();
  for (const auto& fallback : with_steps) fallback->take_steps();
  all.stepping = false;
}

void Fallback::nap() {
  int found;
  PMPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
  doze(100us);
  advance();
  take_all_steps();
}

void Fallback::finish_all_steps() {
  const auto end = std::chrono::steady_clock::now() + kFinalizeTimeout;
  while (any_has_steps() && std::chrono::steady_clock::now() < end) nap();
  auto& all = lasting<Fallbacks>();
  std::lock_guard lock(all.mutex);
  // What is left is leaked, as its calls may be pending.
  new auto(std::exchange(all.with_steps, {}));
  all_step_count_ = 0;
}

}  // namespace shim
