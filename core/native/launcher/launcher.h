// offramp-launcher starts an agent's ranks, and ensures that none outlives its job. It is a separate program because
// forking Node is slow, and because it must survive the agent to clean up.
// A process that a rank hands to another service, such as cron or systemd-run, is not a descendant, and survives.
// ../../jobs/processes/processes.ts lists the messages.
#pragma once

#include <sys/types.h>

#include <set>
#include <string>
#include <vector>

namespace offramp {

using Fields = std::vector<std::string>;

// A blocking socket to the agent, framed as the lane is. A message is a list of fields, each ending in NUL.
class Channel {
 public:
  explicit Channel(int fd) : fd(fd) {}
  void SendGreeting();
  // Sends our greeting, and checks the agent's.
  bool Greet();
  // False if the agent has gone, or sent a malformed message.
  bool Receive(Fields& fields);
  // Closes `passed`. If the agent has gone, the next Receive says so.
  void Send(const Fields& fields, int passed = -1);
  const int fd;
};

struct Account {
  std::string name, home = "/";
  uid_t uid = 0;
  gid_t gid = 0;
  // Empty if ranks keep this process's identity.
  std::vector<gid_t> groups;
};

Account OwnAccount();
// Both return the reason for a refusal, or an empty string.
std::string CheckPeer(int socket, const char* agent);
std::string FindAccount(const std::string& name, const char* agent, uid_t lowest_uid, Account& account);

struct Command {
  bool has_stdin;
  std::string cwd;
  Fields argv, env;
};

// A child writes this to its report pipe if it fails before exec. A successful exec closes the pipe unwritten.
struct Fault {
  char stage[16];
  int error;
};

struct Child {
  pid_t pid;
  int report;
  // Our ends of its descriptors 0 to 3; the first is -1 without stdin.
  int streams[4];
};

// False, with errno set, if the machine is out of processes or descriptors.
bool StartRank(const Command& command, const Account& account, Child& child);

// Serves one job until it is ended or the agent goes, then kills what is left.
void SuperviseJob(Channel& agent, const Account& account);

// Makes this process a subreaper. Returns a signalfd for SIGCHLD, SIGTERM, SIGINT and SIGHUP.
int AdoptOrphans();
// Reads one signal from that signalfd, and returns true unless it is SIGCHLD.
bool ToldToStop(int signals);
// Sends SIGKILL to each child and its process group, and counts them. Their own children then become ours.
int KillChildren(const std::set<pid_t>& spared = {});

}  // namespace offramp
