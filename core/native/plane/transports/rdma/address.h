#pragma once

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cstring>

#include "../../util/os.h"

namespace offramp::plane::rdma {

// An IP address, and perhaps a port.
class Address {
 public:
  static Address Local(int socket) { return Of(socket, getsockname); }
  static Address Remote(int socket) { return Of(socket, getpeername); }

  Address WithPort(uint16_t port) const {
    Address address = *this;
    (any_.sa_family == AF_INET ? address.v4_.sin_port : address.v6_.sin6_port) = htons(port);
    return address;
  }

  sockaddr* raw() { return &any_; }

  std::string ip() const {
    char text[NI_MAXHOST] = {};
    getnameinfo(&any_, sizeof v6_, text, sizeof text, nullptr, 0, NI_NUMERICHOST);
    return text;
  }

 private:
  static Address Of(int socket, decltype(getsockname) ask) {
    Address address;
    socklen_t size = sizeof address.v6_;
    Checked(ask(socket, address.raw(), &size), "reading a socket's address");
    // A dual-stack socket reports an IPv4 address in IPv6 form, which the RDMA device would not recognise.
    if (address.any_.sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&address.v6_.sin6_addr)) {
      sockaddr_in plain{};
      plain.sin_family = AF_INET;
      std::memcpy(&plain.sin_addr, address.v6_.sin6_addr.s6_addr + 12, sizeof plain.sin_addr);
      address.v4_ = plain;
    }
    return address.WithPort(0);
  }

  union {
    sockaddr any_;
    sockaddr_in v4_;
    sockaddr_in6 v6_{};
  };
};

}  // namespace offramp::plane::rdma
