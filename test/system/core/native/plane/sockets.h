#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>

#include "../../../../../core/native/plane/util/os.h"
#include "support.h"

namespace offramp::test {

using Sockets = std::array<plane::Descriptor, 2>;

inline Sockets UnixSockets() {
  int ends[2];
  plane::Checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), "socketpair");
  return {plane::Descriptor(ends[0]), plane::Descriptor(ends[1])};
}

inline Sockets LoopbackSockets() {
  using plane::Checked;
  const plane::Descriptor listener(Checked(socket(AF_INET, SOCK_STREAM, 0), "socket"));
  plane::Descriptor near(Checked(socket(AF_INET, SOCK_STREAM, 0), "socket"));
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t size = sizeof address;
  sockaddr* const any = reinterpret_cast<sockaddr*>(&address);
  Checked(bind(listener.get(), any, size), "bind");
  Checked(listen(listener.get(), 1), "listen");
  Checked(getsockname(listener.get(), any, &size), "getsockname");
  Checked(connect(near.get(), any, size), "connect");
  return {std::move(near), plane::Descriptor(Checked(accept(listener.get(), nullptr, nullptr), "accept"))};
}

// Some take little at a time, so that sends stop within a record.
inline Sockets AnySockets() {
  if (OneIn(4)) return LoopbackSockets();
  Sockets sockets = UnixSockets();
  const int bytes = 4096;
  if (OneIn(3)) setsockopt(Pick(sockets).get(), SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes);
  return sockets;
}

}  // namespace offramp::test
