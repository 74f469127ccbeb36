// Node has no Unix datagram sockets, and the service manager listens on one.
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>

#include "system.h"

namespace offramp {
namespace {

ssize_t Send(const std::string& path, const std::string& message) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  if (path.size() >= sizeof address.sun_path) return -ENAMETOOLONG;
  path.copy(address.sun_path, path.size());
  const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0) return -errno;
  const ssize_t sent = sendto(fd, message.data(), message.size(), MSG_NOSIGNAL, reinterpret_cast<sockaddr*>(&address),
                              offsetof(sockaddr_un, sun_path) + path.size());
  const ssize_t result = sent < 0 ? -errno : sent;
  close(fd);
  return result;
}

Napi::Value SendDatagram(const Napi::CallbackInfo& info) {
  return Napi::Number::New(info.Env(), Send(info[0].As<Napi::String>(), info[1].As<Napi::String>()));
}

}  // namespace

void ExportNotify(Napi::Env env, Napi::Object exports) {
  exports["sendDatagram"] = Napi::Function::New<SendDatagram>(env);
}

}  // namespace offramp
