// Zero-copy sends: vmsplice and splice pass a payload's pages to the socket by reference, through a pipe.
#pragma once

#include <fcntl.h>
#include <sys/uio.h>

#include <memory>

#include "../util/os.h"

namespace offramp::plane {

// Splicing to a closed socket raises SIGPIPE, which the process must ignore, as Node does.
class Pipe {
 public:
  // Returns null if the system allows no pipe or no splice. Each thread keeps one spare pipe, which is usually enough.
  static std::unique_ptr<Pipe> Take() {
    if (forbidden_) return nullptr;
    if (spare_) return std::move(spare_);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0) return nullptr;
    fcntl(ends[1], F_SETPIPE_SZ, kBytes);
    return std::unique_ptr<Pipe>(new Pipe(ends));
  }

  static void Give(std::unique_ptr<Pipe> pipe) {
    if (pipe->held_ == 0) spare_ = std::move(pipe);
  }

  // Sends the bytes, and returns what send would. The pipe may still hold their start from the previous call. ENOTSUP
  // means that the caller must copy them instead.
  ssize_t Splice(int socket, const uint8_t* data, size_t length) {
    if (held_ == 0) {
      iovec part{const_cast<uint8_t*>(data), length};
      const ssize_t taken = vmsplice(in_.get(), &part, 1, SPLICE_F_NONBLOCK);
      if (taken <= 0) return Refuse();
      held_ = taken;
    }
    const ssize_t moved = splice(out_.get(), nullptr, socket, nullptr, held_, held_ < length ? SPLICE_F_MORE : 0);
    if (moved > 0) held_ -= moved;
    return moved < 0 && IsForbidding(errno) ? Refuse() : moved;
  }

  bool empty() const { return held_ == 0; }

 private:
  static constexpr int kBytes = 1 << 20;

  explicit Pipe(const int (&ends)[2]) : out_(ends[0]), in_(ends[1]) {}

  // The errors that a sandbox or an old kernel returns.
  static bool IsForbidding(int error) { return error == EPERM || error == ENOSYS || error == EINVAL; }

  static ssize_t Refuse() {
    forbidden_ = IsForbidding(errno);
    errno = ENOTSUP;
    return -1;
  }

  static inline thread_local std::unique_ptr<Pipe> spare_;
  static inline thread_local bool forbidden_ = false;

  Descriptor out_, in_;
  size_t held_ = 0;
};

}  // namespace offramp::plane
