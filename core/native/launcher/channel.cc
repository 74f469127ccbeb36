#include <sys/socket.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>

#include "launcher.h"

namespace offramp {
namespace {

constexpr char kGreeting[8] = {'O', 'F', 'R', 'L', 1, 0, 0, 0};
// Well above execve's limit on arguments and variables.
constexpr uint32_t kMaxMessageBytes = 64 << 20;

bool ReadAll(int fd, void* into, size_t length) {
  for (size_t done = 0; done < length;) {
    const ssize_t count = read(fd, static_cast<char*>(into) + done, length - done);
    if (count <= 0) return false;
    done += count;
  }
  return true;
}

}  // namespace

void Channel::SendGreeting() { send(fd, kGreeting, sizeof kGreeting, MSG_NOSIGNAL); }

bool Channel::Greet() {
  char theirs[sizeof kGreeting];
  SendGreeting();
  return ReadAll(fd, theirs, sizeof theirs) && std::memcmp(theirs, kGreeting, sizeof theirs) == 0;
}

bool Channel::Receive(Fields& fields) {
  uint32_t length;
  if (!ReadAll(fd, &length, sizeof length) || length == 0 || length > kMaxMessageBytes) return false;
  std::string body(length, '\0');
  if (!ReadAll(fd, body.data(), length) || body.back() != '\0') return false;
  fields.clear();
  for (size_t at = 0; at < length; at += fields.back().size() + 1) fields.emplace_back(&body[at]);
  return true;
}

void Channel::Send(const Fields& fields, int passed) {
  std::string bytes(sizeof(uint32_t), '\0');
  for (const std::string& field : fields) bytes.append(field.c_str(), field.size() + 1);
  const uint32_t length = bytes.size() - sizeof length;
  std::memcpy(bytes.data(), &length, sizeof length);

  iovec data{bytes.data(), bytes.size()};
  msghdr header{};
  header.msg_iov = &data;
  header.msg_iovlen = 1;
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof passed)]{};
  if (passed >= 0) {
    header.msg_control = control;
    header.msg_controllen = sizeof control;
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof passed);
    std::memcpy(CMSG_DATA(rights), &passed, sizeof passed);
  }
  // After a partial write the stream cannot be parsed, so it is shut down.
  if (sendmsg(fd, &header, MSG_NOSIGNAL) != static_cast<ssize_t>(bytes.size())) shutdown(fd, SHUT_RDWR);
  if (passed >= 0) close(passed);
}

}  // namespace offramp
