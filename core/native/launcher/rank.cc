// Starts one rank: everything from fork to exec.
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "launcher.h"

namespace offramp {
namespace {

constexpr char kDefaultPath[] = "/usr/local/bin:/usr/bin:/bin";

[[noreturn]] void GiveUp(int report, const char* stage, int error) {
  Fault fault{{}, error};
  std::strncpy(fault.stage, stage, sizeof fault.stage - 1);
  _exit(write(report, &fault, sizeof fault) < 0 ? 126 : 127);
}

// Sets the variable unless it is set, and returns its value.
std::string Default(Fields& env, const std::string& name, const std::string& value) {
  for (const std::string& entry : env) {
    if (entry.rfind(name + "=", 0) == 0) return entry.substr(name.size() + 1);
  }
  if (!value.empty()) env.push_back(name + "=" + value);
  return value;
}

std::vector<char*> Pointers(Fields& fields) {
  std::vector<char*> pointers;
  for (std::string& field : fields) pointers.push_back(field.data());
  pointers.push_back(nullptr);
  return pointers;
}

Fields Candidates(const std::string& program, const std::string& path) {
  if (program.empty() || program.find('/') != std::string::npos) return {program};
  Fields files;
  for (size_t from = 0, to; from <= path.size(); from = to + 1) {
    to = std::min(path.find(':', from), path.size());
    files.push_back((to == from ? "." : path.substr(from, to - from)) + "/" + program);
  }
  return files;
}

// Like execvp, except that a file in an unknown format is never handed to the shell.
[[noreturn]] void Exec(Command command, const Account& account, int report) {
  Default(command.env, "HOME", account.home);
  Default(command.env, "USER", account.name);
  Default(command.env, "LOGNAME", account.name);
  const Fields files = Candidates(command.argv[0], Default(command.env, "PATH", kDefaultPath));
  const std::vector<char*> argv = Pointers(command.argv), env = Pointers(command.env);
  const char* stage = "program";
  int error = ENOENT;
  for (const std::string& file : files) {
    execve(file.c_str(), argv.data(), env.data());
    const int why = errno;
    if (why != ENOENT && why != ENOTDIR && why != EACCES) GiveUp(report, "program", why);
    const bool exists = access(file.c_str(), F_OK) == 0;
    // EACCES from a folder of PATH that the user cannot search does not mean that the program exists.
    if (why == EACCES && (exists || file == command.argv[0])) error = why;
    if (why == ENOENT && exists) stage = "interpreter";
  }
  GiveUp(report, stage, error);
}

[[noreturn]] void BecomeRank(const Command& command, const Account& account, int (&streams)[4], int report) {
  const pid_t supervisor = getppid();
  setsid();
  // The supervisor holds descriptors 0 to 3 open, so no stream is among them.
  for (int fd = 0; fd < 4; fd++) {
    if (dup2(streams[fd], fd) < 0) GiveUp(report, "resources", errno);
  }
  if (!account.groups.empty()) {
    const uid_t uid = account.uid;
    const gid_t gid = account.gid;
    // The rank must own its pipes, or it could not open /dev/stdout.
    for (int fd = command.has_stdin ? 0 : 1; fd < 3; fd++) {
      if (fchown(fd, uid, gid) < 0) GiveUp(report, "user", errno);
    }
    if (setgroups(account.groups.size(), account.groups.data()) < 0 || setresgid(gid, gid, gid) < 0 ||
        setresuid(uid, uid, uid) < 0) {
      GiveUp(report, "user", errno);
    }
  }
  // A change of user clears this, so it comes after.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != supervisor) _exit(127);
  // Cards often have no home folders.
  const bool moved =
      command.cwd.empty() ? chdir(account.home.c_str()) == 0 || chdir("/") == 0 : chdir(command.cwd.c_str()) == 0;
  if (!moved) GiveUp(report, "folder", errno);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  Exec(command, account, report);
}

}  // namespace

bool StartRank(const Command& command, const Account& account, Child& child) {
  int in[2] = {-1, -1}, out[2] = {-1, -1}, err[2] = {-1, -1}, pmi[2] = {-1, -1}, report[2] = {-1, -1};
  const bool made = (command.has_stdin ? pipe2(in, O_CLOEXEC) : in[0] = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0 &&
                    pipe2(out, O_CLOEXEC) == 0 && pipe2(err, O_CLOEXEC) == 0 &&
                    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pmi) == 0 && pipe2(report, O_CLOEXEC) == 0;
  int theirs[4] = {in[0], out[1], err[1], pmi[1]};
  child = {made ? fork() : -1, report[0], {in[1], out[0], err[0], pmi[0]}};
  if (child.pid == 0) BecomeRank(command, account, theirs, report[1]);

  const int error = errno;
  for (const int fd : theirs) close(fd);
  close(report[1]);
  if (child.pid > 0) return true;
  for (const int fd : child.streams) close(fd);
  close(child.report);
  errno = error;
  return false;
}

}  // namespace offramp
