// The parent of one job's ranks on this machine.
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <map>

#include "launcher.h"

namespace offramp {
namespace {

using std::to_string;

class Supervisor {
 public:
  Supervisor(Channel& agent, const Account& account) : agent_(agent), account_(account), signals_(AdoptOrphans()) {}

  // The loop never blocks on a start, which may hang on a dead file server. The job must still be able to end.
  void Serve() {
    for (;;) {
      std::vector<pollfd> watched{{agent_.fd, POLLIN, 0}, {signals_, POLLIN, 0}};
      for (const auto& [report, pid] : starting_) watched.push_back({report, POLLIN, 0});
      if (poll(watched.data(), watched.size(), -1) < 0 && errno != EINTR) return;
      for (size_t at = 2; at < watched.size(); at++) {
        if (watched[at].revents != 0) ReportStart(starting_.at(watched[at].fd));
      }
      if (watched[1].revents != 0) {
        if (ToldToStop(signals_)) return;
        while (Reap(WNOHANG) > 0) continue;
      }
      if (watched[0].revents != 0 && !HandleRequest()) return;
    }
  }

  void KillAll() {
    // A rank that is only just forked has no group yet.
    for (const auto& [pid, rank] : ranks_) kill(-pid, SIGKILL), kill(pid, SIGKILL);
    for (;;) {
      pid_t reaped;
      while ((reaped = Reap(WNOHANG)) > 0) continue;
      // Processes that we may not signal, such as those under sudo, are left behind.
      if (reaped < 0 || KillChildren() == 0) return;
      Reap(0);
      // The pause lets many processes exit. Without it, a large job would scan /proc once for each process.
      usleep(1000);
    }
  }

 private:
  struct Rank {
    std::string id;
    // -1 once the start has been reported.
    int report;
  };

  // Returns false for "end", and for any request that is not understood.
  bool HandleRequest() {
    Fields request;
    if (!agent_.Receive(request)) return false;
    if (request[0] == "start") return Start(request);
    if (request[0] != "signal" || request.size() != 3) return false;
    const pid_t pid = std::atoi(request[1].c_str());
    if (ranks_.count(pid) > 0) kill(-pid, std::atoi(request[2].c_str()));
    return true;
  }

  bool Start(const Fields& request) {
    constexpr size_t kHead = 5;
    const size_t argc = request.size() > kHead ? std::strtoul(request[4].c_str(), nullptr, 10) : 0;
    if (argc == 0 || argc > request.size() - kHead) return false;
    const std::string& id = request[1];
    const auto argv = request.begin() + kHead, env = argv + argc;
    Child child;
    if (!StartRank({request[2] == "1", request[3], {argv, env}, {env, request.end()}}, account_, child)) {
      agent_.Send({"failed", id, "resources", to_string(errno)});
      return true;
    }
    ranks_[child.pid] = {id, child.report};
    starting_[child.report] = child.pid;
    for (int fd = 0; fd < 4; fd++) {
      if (child.streams[fd] >= 0) agent_.Send({"stream", id, to_string(fd)}, child.streams[fd]);
    }
    return true;
  }

  void ReportStart(pid_t pid) {
    Rank& rank = ranks_.at(pid);
    Fault fault;
    const bool failed = read(rank.report, &fault, sizeof fault) == sizeof fault;
    fault.stage[sizeof fault.stage - 1] = '\0';
    agent_.Send(failed ? Fields{"failed", rank.id, fault.stage, to_string(fault.error)}
                       : Fields{"started", rank.id, to_string(pid)});
    starting_.erase(rank.report);
    close(rank.report);
    rank.report = -1;
  }

  pid_t Reap(int flags) {
    int status;
    const pid_t pid = waitpid(-1, &status, flags);
    const auto found = ranks_.find(pid);
    if (found == ranks_.end()) return pid;
    if (found->second.report >= 0) ReportStart(pid);
    const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    agent_.Send({"exited", found->second.id, to_string(WEXITSTATUS(status)), to_string(signal)});
    ranks_.erase(found);
    return pid;
  }

  Channel& agent_;
  const Account& account_;
  const int signals_;
  std::map<pid_t, Rank> ranks_;
  // By report pipe.
  std::map<int, pid_t> starting_;
};

}  // namespace

void SuperviseJob(Channel& agent, const Account& account) {
  Supervisor supervisor(agent, account);
  supervisor.Serve();
  supervisor.KillAll();
}

}  // namespace offramp
