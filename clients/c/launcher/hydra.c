// Tells one run of MPICH's mpiexec (Hydra) from another.
//
// Hydra puts no job id in the environment. Asking for PMI's kvsname is unsafe: Hydra then kills the job when this rank
// exits without a PMI finalize, and the program's own MPI may be using the socket, or have closed it. But every rank
// descends from a proxy whose arguments hold mpiexec's address, which no other running mpiexec has.
#include "hydra.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "../session/protocol.h"

enum { MAX_ANCESTORS = 64 };

// Reads a file of /proc as a string, and returns its length.
static size_t read_proc(int pid, const char* file, char* text, size_t room) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/%s", pid, file);
  const int fd = open(path, O_RDONLY | O_CLOEXEC);
  const ssize_t got = fd < 0 ? 0 : read(fd, text, room - 1);
  if (fd >= 0) close(fd);
  const size_t length = got < 0 ? 0 : got;
  text[length] = '\0';
  return length;
}

static const char* word_after(const char* flag, const char* words, size_t length) {
  for (size_t at = 0; at < length;) {
    const size_t next = at + strlen(words + at) + 1;
    if (next < length && strcmp(words + at, flag) == 0) return words + next;
    at = next;
  }
  return "";
}

bool ofr_read_hydra_run(char* run, size_t room) {
  char text[4096];
  *run = '\0';
  for (int pid = getppid(), left = MAX_ANCESTORS; pid > 0 && left > 0; left--) {
    read_proc(pid, "stat", text, sizeof text);
    if (strstr(text, " (hydra_pmi_proxy) ")) {
      const size_t length = read_proc(pid, "cmdline", text, sizeof text);
      const char *address = word_after("--control-port", text, length), *spawn = word_after("--pgid", text, length);
      if (*address && *spawn) snprintf(run, room, "%s/%s", address, spawn);
      return true;
    }
    const char* name_end = strrchr(text, ')');
    if (!name_end || sscanf(name_end, ") %*c %d", &pid) != 1) break;
  }
  return false;
}
