// Survives the truncation of a mapped file. Only a memfd can be sealed, and a memfd has no path. So anyone who may
// write a shared file can also truncate it, and the next access to the mapping raises a SIGBUS that would kill the
// agent.
#pragma once

#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cstdint>
#include <map>
#include <mutex>

namespace offramp {

// While a guard exists, a SIGBUS in its mapping replaces the mapping with private zeros. The file's mode is then set to
// 0, which tells every process that has it open that it is no longer shared.
class TruncationGuard {
 public:
  // `fd` must stay open meanwhile.
  TruncationGuard(uint8_t* data, size_t length, int fd) : data_(data), length_(length), fd_(fd) {
    std::lock_guard lock(state().mutex);
    state().guards[data] = this;
  }

  ~TruncationGuard() {
    std::lock_guard lock(state().mutex);
    state().guards.erase(data_);
  }

  TruncationGuard(const TruncationGuard&) = delete;

 private:
  struct State {
    State() {
      struct sigaction action = {};
      action.sa_sigaction = OnFault;
      action.sa_flags = SA_SIGINFO;
      sigaction(SIGBUS, &action, &earlier);
    }
    struct sigaction earlier;
    // The signal handler may lock this, because nobody touches a mapping while holding it.
    std::mutex mutex;
    std::map<uint8_t*, const TruncationGuard*, std::greater<>> guards;
  };

  // Never destroyed, as threads run on while the process exits.
  static State& state() {
    static State* const one = new State;
    return *one;
  }

  static bool Replace(uint8_t* address) {
    std::lock_guard lock(state().mutex);
    const auto found = state().guards.lower_bound(address);
    if (found == state().guards.end()) return false;
    const TruncationGuard& guard = *found->second;
    if (address >= guard.data_ + guard.length_) return false;
    fchmod(guard.fd_, 0);
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
    return mmap(guard.data_, guard.length_, PROT_READ | PROT_WRITE, flags, -1, 0) != MAP_FAILED;
  }

  // Each addon has its own guards, so the earlier handler may be this code too.
  static void OnFault(int signal, siginfo_t* fault, void* context) {
    if (fault->si_code == BUS_ADRERR && Replace(static_cast<uint8_t*>(fault->si_addr))) return;
    if (state().earlier.sa_flags & SA_SIGINFO) return state().earlier.sa_sigaction(signal, fault, context);
    sigaction(signal, &state().earlier, nullptr);
    raise(signal);
  }

  uint8_t* const data_;
  const size_t length_;
  const int fd_;
};

// A system call on truncated pages fails with EFAULT and raises no signal. This raises the signal, so that the call can
// be retried.
inline void TouchPages(const uint8_t* data, size_t length) {
  const volatile uint8_t* const bytes = data;
  for (size_t at = 0; at < length; at += 4096) (void)bytes[at];
  if (length > 0) (void)bytes[length - 1];
}

}  // namespace offramp
