// Socket calls that Node gets wrong for us. libuv drops passed descriptors, and defers writes to an event loop that may
// be busy; node:net refuses an IPv6 scope with an underscore, such as tmfifo_net0.
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>
#include <memory>
#include <system_error>
#include <thread>

#include "system.h"

namespace offramp {
namespace {

struct Message {
  explicit Message(Napi::Uint8Array bytes) : data{bytes.Data(), bytes.ByteLength()} {
    header.msg_iov = &data;
    header.msg_iovlen = 1;
  }
  void MakeRoomForDescriptor() {
    header.msg_control = control;
    header.msg_controllen = sizeof control;
  }
  iovec data;
  msghdr header{};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))]{};
};

Napi::Value Duplicate(const Napi::CallbackInfo& info) {
  const int fd = fcntl(ToInt(info[0]), F_DUPFD_CLOEXEC, 3);
  if (fd < 0) throw SystemError(info.Env(), "dup", errno);
  return Napi::Number::New(info.Env(), fd);
}

std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> ParseAddress(const Napi::Value& ip, int port) {
  addrinfo hints{}, *found = nullptr;
  hints.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
  hints.ai_socktype = SOCK_STREAM;
  const std::string text = ip.As<Napi::String>();
  if (getaddrinfo(text.c_str(), std::to_string(port).c_str(), &hints, &found) != 0) {
    throw SystemError(ip.Env(), text, EADDRNOTAVAIL);
  }
  return {found, freeaddrinfo};
}

// Replaces BBR, and leaves any other congestion control alone. BBR paces a flow at the rate that it last saw. A link
// sends in bursts that credits already bound, so pacing only adds a timer to every few segments. This must come before
// the handshake, because a socket that has once run BBR stays paced.
void AvoidPacing(int socket) {
  char name[16] = {};
  socklen_t size = sizeof name - 1;
  if (getsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, name, &size) < 0 || std::strncmp(name, "bbr", 3) != 0) return;
  for (const char* other : {"cubic", "reno"}) {
    if (setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, other, std::strlen(other)) == 0) return;
  }
}

// Connections inherit these from their listener.
void PrepareListener(const Napi::CallbackInfo& info) {
  const int socket = ToInt(info[0]), on = 1, seconds = ToInt(info[1]);
  AvoidPacing(socket);
  setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof seconds);
  setsockopt(socket, IPPROTO_TCP, TCP_KEEPINTVL, &on, sizeof on);
}

Napi::Value Connect(const Napi::CallbackInfo& info) {
  const auto remote = ParseAddress(info[0], ToInt(info[1]));
  const auto local = info[2].IsString() ? ParseAddress(info[2], 0) : decltype(remote){nullptr, freeaddrinfo};
  const int fd = socket(remote->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd < 0) throw SystemError(info.Env(), "socket", errno);
  AvoidPacing(fd);
  if ((local && bind(fd, local->ai_addr, local->ai_addrlen) < 0) ||
      (connect(fd, remote->ai_addr, remote->ai_addrlen) < 0 && errno != EINPROGRESS)) {
    const int error = errno;
    close(fd);
    throw SystemError(info.Env(), "connect", error);
  }
  return Napi::Number::New(info.Env(), fd);
}

Napi::Value Accept(const Napi::CallbackInfo& info) {
  const int fd = accept4(ToInt(info[0]), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
  return Napi::Number::New(info.Env(), fd < 0 ? -errno : fd);
}

void CheckConnected(const Napi::CallbackInfo& info) {
  int error = 0;
  socklen_t size = sizeof error;
  if (getsockopt(ToInt(info[0]), SOL_SOCKET, SO_ERROR, &error, &size) < 0) error = errno;
  if (error != 0) throw SystemError(info.Env(), "connect", error);
}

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

Napi::Value EndsOf(const Napi::CallbackInfo& info) {
  Napi::Object ends = Napi::Object::New(info.Env());
  ends["local"] = AddressOf(ToInt(info[0]), getsockname);
  ends["remote"] = AddressOf(ToInt(info[0]), getpeername);
  return ends;
}

Napi::Value Send(const Napi::CallbackInfo& info) {
  const int socket = ToInt(info[0]), passed = ToInt(info[2]);
  Message message(info[1].As<Napi::Uint8Array>());
  if (passed >= 0) {
    message.MakeRoomForDescriptor();
    cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof passed);
    std::memcpy(CMSG_DATA(rights), &passed, sizeof passed);
  }
  const ssize_t sent = sendmsg(socket, &message.header, MSG_DONTWAIT | MSG_NOSIGNAL);
  return Napi::Number::New(info.Env(), sent < 0 ? -errno : sent);
}

Napi::Value Receive(const Napi::CallbackInfo& info) {
  Message message(info[1].As<Napi::Uint8Array>());
  message.MakeRoomForDescriptor();
  const ssize_t received = recvmsg(ToInt(info[0]), &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (received < 0) return Napi::Number::New(info.Env(), -errno);

  Napi::Array descriptors = info[2].As<Napi::Array>();
  const cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  if (rights != nullptr && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
    for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= rights->cmsg_len; at += sizeof(int)) {
      int fd;
      std::memcpy(&fd, CMSG_DATA(rights) + at, sizeof fd);
      descriptors[descriptors.Length()] = fd;
    }
  }
  return Napi::Number::New(info.Env(), received);
}

// Descriptors made here are closed here: in a worker thread, fs.close warns of any that fs did not open.
void Close(const Napi::CallbackInfo& info) { close(ToInt(info[0])); }

void Discard(const Napi::CallbackInfo& info) {
  const int fd = ToInt(info[0]);
  try {
    if (fcntl(fd, F_GET_SEALS) < 0) return std::thread(close, fd).detach();
  } catch (const std::system_error&) {
    // Out of threads.
  }
  close(fd);
}

void HangUp(const Napi::CallbackInfo& info) {
  shutdown(ToInt(info[0]), SHUT_RDWR);
  Discard(info);
}

}  // namespace

void ExportSockets(Napi::Env env, Napi::Object exports) {
  exports["duplicate"] = Napi::Function::New<Duplicate>(env);
  exports["connect"] = Napi::Function::New<Connect>(env);
  exports["prepareListener"] = Napi::Function::New<PrepareListener>(env);
  exports["accept"] = Napi::Function::New<Accept>(env);
  exports["checkConnected"] = Napi::Function::New<CheckConnected>(env);
  exports["endsOf"] = Napi::Function::New<EndsOf>(env);
  exports["send"] = Napi::Function::New<Send>(env);
  exports["receive"] = Napi::Function::New<Receive>(env);
  exports["discard"] = Napi::Function::New<Discard>(env);
  exports["hangUp"] = Napi::Function::New<HangUp>(env);
  exports["close"] = Napi::Function::New<Close>(env);
}

}  // namespace offramp
