// Standard input is a socket to the agent.
//
// - `offramp-launcher unit AGENT_USER LOWEST_UID` runs as root, from systemd. It supervises one job, for the user that
//   the agent names.
// - `offramp-launcher direct` runs as the agent's child. It forks a supervisor for each job.
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "launcher.h"

namespace offramp {
namespace {

// The version of the messages. systemd starts the unit anew for each job, so after an upgrade it may be newer than the
// running agent.
constexpr char kVersion[] = "1";

// Ranks inherit from this process, so it first drops what it inherited itself.
void StartClean() {
  if (DIR* descriptors = opendir("/proc/self/fd")) {
    while (const dirent* entry = readdir(descriptors)) {
      const int fd = std::atoi(entry->d_name);
      if (fd > 2 && fd != dirfd(descriptors)) close(fd);
    }
    closedir(descriptors);
  }
  // Keeps each rank's pipes off the descriptors that they are moved to.
  for (int fd = 0; fd >= 0 && fd < 3;) fd = open("/dev/null", O_RDWR | O_CLOEXEC);
  for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
}

// Undoes the agent's short time slice. The struct is sched_attr, in which zeroes mean the defaults.
void ResetScheduling() {
  struct {
    uint32_t size = 48, policy_and_flags[3]{};
    int32_t nice = getpriority(PRIO_PROCESS, 0);
    uint32_t rest[7]{};
  } attributes;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

// `agent_user` is null when ranks keep our identity.
int ServeJob(const char* agent_user, uid_t lowest_uid) {
  Channel agent(STDIN_FILENO);
  std::string refusal = agent_user != nullptr ? CheckPeer(agent.fd, agent_user) : "";
  if (!refusal.empty()) {
    // Nothing from an unauthorised caller is read. The socket stays open until the reason is sent, because a caller
    // gives up as soon as its write fails.
    agent.SendGreeting();
    agent.Send({"refused", refusal});
    std::fprintf(stderr, "%s\n", refusal.c_str());
    return 1;
  }
  Fields open;
  if (!agent.Greet() || !agent.Receive(open) || open.size() < 3 || open[0] != "open") return 1;
  Account account;
  if (open[1] != kVersion)
    refusal = "the launcher and the agent are of different releases; upgrade the older";
  else if (agent_user != nullptr)
    refusal = FindAccount(open[2], agent_user, lowest_uid, account);
  else
    account = OwnAccount();
  agent.Send(refusal.empty() ? Fields{"opened"} : Fields{"refused", refusal});
  if (!refusal.empty()) return 0;
  if (agent_user != nullptr)
    std::fprintf(stderr, "supervising a job of %s (uid %u)\n", account.name.c_str(), account.uid);
  SuperviseJob(agent, account);
  return 0;
}

pid_t ForkSupervisor(Channel& agent, int signals) {
  int ends[2] = {-1, -1};
  const pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
  if (pid == 0) {
    dup2(ends[1], STDIN_FILENO);
    for (const int fd : {ends[0], ends[1], signals}) close(fd);
    _exit(ServeJob(nullptr, 0));
  }
  if (pid > 0) {
    agent.Send({"supervisor"}, ends[0]);
  } else {
    agent.Send({"failed", std::strerror(errno)});
    close(ends[0]);
  }
  close(ends[1]);
  return pid;
}

// In direct mode a rank runs as the same user as its supervisor, and can kill it. This process then adopts and kills
// the orphans.
int ServeAgent() {
  ResetScheduling();
  Channel agent(STDIN_FILENO);
  if (!agent.Greet()) return 1;
  pollfd watched[] = {{agent.fd, POLLIN, 0}, {AdoptOrphans(), POLLIN, 0}};
  std::set<pid_t> supervisors;
  for (Fields request; poll(watched, 2, -1) >= 0 || errno == EINTR;) {
    if (watched[1].revents != 0) {
      if (ToldToStop(watched[1].fd)) break;
      bool orphans = false;
      int status;
      for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) orphans |= supervisors.erase(pid) == 0 || status != 0;
      if (orphans) KillChildren(supervisors);
    }
    if (watched[0].revents == 0) continue;
    if (!agent.Receive(request)) break;
    if (const pid_t pid = ForkSupervisor(agent, watched[1].fd); pid > 0) supervisors.insert(pid);
  }
  while (KillChildren() > 0) {
    wait(nullptr);
    usleep(1000);
    while (waitpid(-1, nullptr, WNOHANG) > 0) continue;
  }
  return 0;
}

}  // namespace
}  // namespace offramp

int main(int argc, char** argv) {
  offramp::StartClean();
  const std::string mode = argc > 1 ? argv[1] : "";
  if (mode == "direct" && argc == 2) return offramp::ServeAgent();
  if (mode == "unit" && argc == 4 && argv[3][0] != '\0' && argv[3][std::strspn(argv[3], "0123456789")] == '\0') {
    return offramp::ServeJob(argv[2], std::strtoul(argv[3], nullptr, 10));
  }
  std::fprintf(stderr,
               "usage: offramp-launcher unit AGENT_USER LOWEST_UID\nsystemd runs this; see docs/operators/jobs.md.\n");
  return 2;
}
