// Checks the caller, and the account that ranks are to run as. The launcher runs as root, and trusts the agent on
// neither.
#include <grp.h>
#include <pwd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "launcher.h"

namespace offramp {
namespace {

constexpr int kMaxGroups = 65536;

Account AccountOf(const passwd& entry) { return {entry.pw_name, entry.pw_dir, entry.pw_uid, entry.pw_gid, {}}; }

bool IsUser(uid_t uid, const char* name) {
  const passwd* entry = getpwnam(name);
  return entry != nullptr && entry->pw_uid == uid;
}

}  // namespace

Account OwnAccount() {
  const passwd* entry = getpwuid(getuid());
  return entry != nullptr ? AccountOf(*entry) : Account{};
}

std::string CheckPeer(int socket, const char* agent) {
  ucred peer;
  socklen_t size = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && IsUser(peer.uid, agent)) return "";
  return std::string("the launcher takes requests only from the agent's user, ") + agent;
}

std::string FindAccount(const std::string& name, const char* agent, uid_t lowest_uid, Account& account) {
  const passwd* entry = getpwnam(name.c_str());
  if (entry == nullptr) return "this machine has no such user; add the account";
  account = AccountOf(*entry);
  // To setresuid, -1 means "unchanged", which would leave the rank as root.
  if (account.uid == 0 || account.uid == static_cast<uid_t>(-1) || account.gid == static_cast<gid_t>(-1)) {
    return "ranks never run as root; ask as an ordinary user";
  }
  if (IsUser(account.uid, agent)) return "ranks never run as the agent's user; ask as an ordinary user";
  if (account.uid < lowest_uid) {
    return "ranks never run as a system account, with a uid below " + std::to_string(lowest_uid);
  }
  int count = kMaxGroups;
  account.groups.resize(count);
  if (getgrouplist(account.name.c_str(), account.gid, account.groups.data(), &count) < 1) {
    return "the user's groups cannot be listed";
  }
  account.groups.resize(count);
  return "";
}

}  // namespace offramp
