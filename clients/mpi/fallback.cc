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

Fallback::Fallback(MPI_Comm comm) : comm_(comm) { lasting<Fallbacks>().count++; }

// It may run inside MPI's progress engine, or after MPI_Finalize.
Fallback::~Fallback() {
  auto& all = lasting<Fallbacks>();
  all.count--;
  std::lock_guard lock(all.mutex);
  all.unused.push_back(comm_);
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
  return code == MPI_SUCCESS ? std::make_shared<Fallback>(made) : nullptr;
}

void Fallback::follow_errors_of(MPI_Comm comm) {
  MPI_Errhandler handler;
  if (PMPI_Comm_get_errhandler(comm, &handler) != MPI_SUCCESS) return;
  // The duplicate holds on to the last one, so no other can have its handle.
  if (std::exchange(handler_, handler) != handler) PMPI_Comm_set_errhandler(comm_, handler);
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

void Fallback::await_idle() const {
  for (int found; !is_idle(); take_all_steps()) {
    // Keeps MPI's own messages moving.
    PMPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm_, &found, MPI_STATUS_IGNORE);
    doze(100us);
    advance();
  }
}

void Fallback::abandon_all_steps() {
  auto& all = lasting<Fallbacks>();
  std::lock_guard lock(all.mutex);
  // What is left is leaked, as its calls may be pending.
  new auto(std::exchange(all.with_steps, {}));
  all_step_count_ = 0;
}

}  // namespace shim
