// Gathers into a TCP socket, passing some buffers by reference: their pages go through a pipe, and are not copied.
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "system.h"

namespace offramp {
namespace {

constexpr uint32_t kMaxParts = 256;
constexpr int kPipeBytes = 1 << 20;

// Empty between calls, so that one serves all the sockets of a thread.
class Pipe {
 public:
  ~Pipe() { Close(); }

  // Returns how much of `part` the pipe took: none, where the system does not allow it.
  size_t Fill(iovec part) {
    if (ends_[0] < 0) {
      if (pipe2(ends_, O_CLOEXEC | O_NONBLOCK) < 0) return 0;
      fcntl(ends_[1], F_SETPIPE_SZ, kPipeBytes);
    }
    const ssize_t taken = vmsplice(ends_[1], &part, 1, SPLICE_F_NONBLOCK);
    return taken < 0 ? 0 : taken;
  }

  // Whatever the socket does not take is dropped from the pipe.
  ssize_t Drain(int socket, size_t bytes, bool more) {
    const ssize_t moved = splice(ends_[0], nullptr, socket, nullptr, bytes, more ? SPLICE_F_MORE : 0);
    const int error = errno;
    if (moved != static_cast<ssize_t>(bytes)) Close();
    errno = error;
    return moved;
  }

 private:
  void Close() {
    for (int& end : ends_) {
      if (end >= 0) close(end);
      end = -1;
    }
  }
  int ends_[2] = {-1, -1};
};

thread_local Pipe conduit;

ssize_t Copy(int socket, iovec* parts, size_t count, bool more) {
  msghdr message{};
  message.msg_iov = parts;
  message.msg_iovlen = count;
  return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL | (more ? MSG_MORE : 0));
}

Napi::Value Lendv(const Napi::CallbackInfo& info) {
  const int socket = ToInt(info[0]);
  const Napi::Array buffers = info[1].As<Napi::Array>(), loans = info[2].As<Napi::Array>();
  const uint32_t count = buffers.Length();
  if (count > kMaxParts) throw Napi::RangeError::New(info.Env(), "too many buffers");
  iovec parts[kMaxParts];
  bool lent[kMaxParts] = {};
  for (uint32_t index = 0; index < count; index++) {
    Napi::Uint8Array bytes = buffers.Get(index).As<Napi::Uint8Array>();
    parts[index] = {bytes.Data(), bytes.ElementLength()};
  }
  for (uint32_t index = 0; index < loans.Length(); index++) lent[ToSize(loans.Get(index)) % kMaxParts] = true;

  ssize_t total = 0;
  for (uint32_t at = 0; at < count;) {
    size_t offered = lent[at] ? conduit.Fill(parts[at]) : 0;
    ssize_t moved;
    if (offered > 0) {
      parts[at] = {static_cast<char*>(parts[at].iov_base) + offered, parts[at].iov_len - offered};
      if (parts[at].iov_len == 0) at++;
      moved = conduit.Drain(socket, offered, at < count);
    } else {
      const uint32_t first = at;
      do offered += parts[at++].iov_len;
      while (at < count && !lent[at]);
      moved = Copy(socket, parts + first, at - first, at < count);
    }
    if (moved < 0 && total == 0) total = -errno;
    if (moved > 0) total += moved;
    if (moved != static_cast<ssize_t>(offered)) break;
  }
  return Napi::Number::New(info.Env(), total);
}

}  // namespace

void ExportLending(Napi::Env env, Napi::Object exports) { exports["lendv"] = Napi::Function::New<Lendv>(env); }

}  // namespace offramp
