// offramp-launcher starts an agent's ranks, and sees to it that none outlives its job. It is a program of its own
// because forking Node is slow, and because something must survive the agent to clean up after it.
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
  bool Greet();
  // False if the agent has gone, or is not making sense.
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
// Both return why not, or nothing.
std::string CheckPeer(int socket, const char* agent);
std::string FindAccount(const std::string& name, const char* agent, uid_t lowest_uid, Account& account);

struct Command {
  bool has_stdin;
  std::string cwd;
  Fields argv, env;
};

// What a child writes to its report pipe, if it gets no further. A successful exec closes the pipe unwritten.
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
void KeepJob(Channel& agent, const Account& account);

// From now on orphans come to this process. Returns a descriptor that reads SIGCHLD and the signals that mean "stop".
int AdoptOrphans();
// Reads one signal from it.
bool ToldToStop(int signals);
// Sends SIGKILL to each child and its process group, and counts them. Their own children then become ours.
int KillChildren(const std::set<pid_t>& spared = {});

}  // namespace offramp
