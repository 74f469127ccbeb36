#include "progress.h"

#include <dlfcn.h>

#include <mutex>

namespace shim {

void progress() {
  // Hearing the agent takes a system call.
  constexpr auto kInterval = 1ms;
  static std::atomic<std::chrono::steady_clock::time_point> last;
  if (!Fallback::any_has_steps()) return;
  const auto now = std::chrono::steady_clock::now();
  if (now - last.load() < kInterval) return;
  last = now;
  advance();
  Fallback::take_all_steps();
}

#if defined(OPEN_MPI)

void join_progress_engine() {
  static std::once_flag once;
  std::call_once(once, [] {
    using Callback = int (*)();
    const auto add = reinterpret_cast<int (*)(Callback)>(dlsym(RTLD_DEFAULT, "opal_progress_register_lp"));
    if (add) add([] { return progress(), 0; });
  });
}

#elif HAS_PROGRESS_CALLBACK

void join_progress_engine() {
  static std::atomic<bool> joined;
  const auto poll = [](MPIX_Async_thing) -> int {
    progress();
    if (Fallback::any_has_steps()) return MPIX_ASYNC_NOPROGRESS;
    joined = false;
    // Another thread may have added a step just before that.
    return Fallback::any_has_steps() && !joined.exchange(true) ? MPIX_ASYNC_NOPROGRESS : MPIX_ASYNC_DONE;
  };
  if (!joined.exchange(true)) MPIX_Async_start(poll, nullptr, MPIX_STREAM_NULL);
}

#else

// point_to_point.cc does what it can.
void join_progress_engine() {}

#endif

}  // namespace shim
