// Finds and kills a job's descendants. A daemon leaves its process group and session, but its subreaper still adopts
// it.
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "launcher.h"

namespace offramp {
namespace {

bool ReadFamily(pid_t pid, pid_t& parent, pid_t& group) {
  const int fd = open(("/proc/" + std::to_string(pid) + "/stat").c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return false;
  char line[256]{};
  const ssize_t count = read(fd, line, sizeof line - 1);
  close(fd);
  // The name comes first, and may hold parentheses itself.
  const char* rest = count > 0 ? std::strrchr(line, ')') : nullptr;
  return rest != nullptr && std::sscanf(rest, ") %*c %d %d", &parent, &group) == 2;
}

}  // namespace

int AdoptOrphans() {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, signal);
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  return signalfd(-1, &signals, SFD_CLOEXEC);
}

bool ToldToStop(int signals) {
  signalfd_siginfo info;
  return read(signals, &info, sizeof info) != sizeof info || info.ssi_signo != SIGCHLD;
}

// Only our own children are killed by pid. Until we reap a child, its pid and its group id cannot be reused.
int KillChildren(const std::set<pid_t>& spared) {
  DIR* processes = opendir("/proc");
  if (processes == nullptr) return 0;
  const pid_t self = getpid(), own_group = getpgrp();
  int killed = 0;
  while (const dirent* entry = readdir(processes)) {
    const pid_t pid = std::atoi(entry->d_name);
    pid_t parent, group;
    if (pid <= 0 || spared.count(pid) > 0 || !ReadFamily(pid, parent, group) || parent != self) continue;
    if (group > 1 && group != own_group) kill(-group, SIGKILL);
    if (kill(pid, SIGKILL) == 0) killed++;
  }
  closedir(processes);
  return killed;
}

}  // namespace offramp
