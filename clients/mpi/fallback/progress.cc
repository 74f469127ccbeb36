#include "progress.h"

#include <dlfcn.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

#include "../groups/calls.h"

namespace shim {

void progress() {
  // Polling for completions takes a system call.
  constexpr auto kInterval = 1ms;
  static std::atomic<std::chrono::steady_clock::time_point> last;
  if (!Fallback::any_has_steps()) return;
  const auto now = std::chrono::steady_clock::now();
  if (now - last.load() < kInterval) return;
  last = now;
  advance();
  Fallback::run_all_steps();
}

namespace {

#if defined(OPEN_MPI)

void join_progress_engine() {
  static std::once_flag once;
  std::call_once(once, [] {
    using Callback = int (*)();
    const auto add = reinterpret_cast<int (*)(Callback)>(dlsym(RTLD_DEFAULT, "opal_progress_register_lp"));
    if (add) add([] { return progress(), 0; });
  });
}

#else

std::atomic<bool> joined;

// Returns false if another thread has just added a step, in which case polling must go on.
bool leave_if_idle() {
  if (Fallback::any_has_steps()) return false;
  joined = false;
  return !Fallback::any_has_steps() || joined.exchange(true);
}

void progress_in_thread() {
  constexpr auto kInterval = 10ms;
  do {
    std::this_thread::sleep_for(kInterval);
    progress();
  } while (!leave_if_idle());
}

// If there is neither a thread nor a callback, only the hooks of point_to_point.cc and the waits make progress.
void join_progress_engine() {
  if (joined.exchange(true)) return;
  int level;
  PMPI_Query_thread(&level);
  // At this level MPICH may call back while it holds a lock that the start of a collective needs.
  if (level == MPI_THREAD_MULTIPLE) return start_thread(progress_in_thread);
#if HAS_PROGRESS_CALLBACK
  const auto poll = [](MPIX_Async_thing) -> int {
    progress();
    return leave_if_idle() ? MPIX_ASYNC_DONE : MPIX_ASYNC_NOPROGRESS;
  };
  MPIX_Async_start(poll, nullptr, MPIX_STREAM_NULL);
#endif
}

#endif

}  // namespace

void schedule_step(Fallback& fallback, Fallback::Step step) {
  fallback.enqueue(std::move(step));
  join_progress_engine();
}

}  // namespace shim
