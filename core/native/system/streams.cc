// Scatter and gather on a TCP socket, for links.
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cstring>

#include "system.h"

namespace offramp {
namespace {

constexpr uint32_t kMaxBuffers = 256;

template <typename Call>
Napi::Value Transfer(const Napi::CallbackInfo& info, Call call) {
  const Napi::Array buffers = info[1].As<Napi::Array>();
  const uint32_t count = buffers.Length();
  if (count > kMaxBuffers) throw Napi::RangeError::New(info.Env(), "too many buffers");
  iovec parts[kMaxBuffers];
  for (uint32_t index = 0; index < count; index++) {
    Napi::Uint8Array bytes = buffers.Get(index).As<Napi::Uint8Array>();
    parts[index] = {bytes.Data(), bytes.ElementLength()};
  }
  msghdr message{};
  message.msg_iov = parts;
  message.msg_iovlen = count;
  const ssize_t moved = call(ToInt(info[0]), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
  return Napi::Number::New(info.Env(), moved < 0 ? -errno : moved);
}

Napi::Value Readv(const Napi::CallbackInfo& info) { return Transfer(info, recvmsg); }
Napi::Value Writev(const Napi::CallbackInfo& info) { return Transfer(info, sendmsg); }

template <typename Call>
std::string AddressOf(int socket, Call call) {
  sockaddr_storage storage;
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  char text[NI_MAXHOST];
  if (call(socket, address, &size) < 0 || getnameinfo(address, size, text, sizeof text, nullptr, 0, NI_NUMERICHOST)) {
    return "";
  }
  const std::string ip = text, mapped = "::ffff:";
  return ip.rfind(mapped, 0) == 0 ? ip.substr(mapped.size()) : ip;
}

// BBR paces a flow at the rate it last saw. A link sends in bursts that credits already bound, so pacing only adds a
// timer to every few segments. Any other choice of the machine's stands.
void AvoidPacing(int socket) {
  char name[16] = {};
  socklen_t size = sizeof name - 1;
  if (getsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, name, &size) < 0 || std::strncmp(name, "bbr", 3) != 0) return;
  for (const char* other : {"cubic", "reno"}) {
    if (setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, other, std::strlen(other)) == 0) return;
  }
}

Napi::Value PrepareStream(const Napi::CallbackInfo& info) {
  const int socket = ToInt(info[0]), on = 1;
  setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  AvoidPacing(socket);
  Napi::Object ends = Napi::Object::New(info.Env());
  ends["local"] = AddressOf(socket, getsockname);
  ends["remote"] = AddressOf(socket, getpeername);
  return ends;
}

void ResetOnClose(const Napi::CallbackInfo& info) {
  const linger at_once{1, 0};
  setsockopt(ToInt(info[0]), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

}  // namespace

void ExportStreams(Napi::Env env, Napi::Object exports) {
  exports["readv"] = Napi::Function::New<Readv>(env);
  exports["writev"] = Napi::Function::New<Writev>(env);
  exports["resetOnClose"] = Napi::Function::New<ResetOnClose>(env);
  exports["prepareStream"] = Napi::Function::New<PrepareStream>(env);
}

}  // namespace offramp
