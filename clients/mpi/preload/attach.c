// Loads the shim that matches the process's MPI. A shim's folder holds shim.so, and mpi.txt with the identity of its
// MPI. The folder is the preload's own, or in a site-wide install one of shims/0, shims/1 and so on.
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "identity.h"
#include "preload.h"

// Writes the path of `file`, which is relative to the preload's folder, into `path`.
static const char* beside_preload(char path[PATH_MAX], const char* file) {
  Object self;
  char* slash = find_object_at(kNames, &self) && realpath(self.path, path) ? strrchr(path, '/') : NULL;
  if (!slash) return "";
  snprintf(slash, path + PATH_MAX - slash, "/%s", file);
  return path;
}

// Also true if the preload's folder has been removed, so that case prints no warning.
static bool is_site_wide(void) {
  char path[PATH_MAX];
  return access(beside_preload(path, "shim.so"), F_OK) != 0;
}

static bool is_first_rank(void) {
  const char* const variables[] = {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"};
  for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
    const char* rank = getenv(variables[i]);
    if (rank) return atoi(rank) == 0;
  }
  return true;
}

static bool wants_report(void) {
  const char *const words[] = {"1", "true", "yes", "on"}, *value = getenv("OFFRAMP_MPI_REPORT");
  for (size_t i = 0; value && i < sizeof words / sizeof *words; i++) {
    if (strcasecmp(value, words[i]) == 0) return true;
  }
  return false;
}

void warn_of_plain_mpi(const char* format, ...) {
  if (!is_first_rank() || (is_site_wide() && !wants_report())) return;
  char reason[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(reason, sizeof reason, format, arguments);
  va_end(arguments);
  fprintf(stderr, "offramp: running on plain MPI: %s\n", reason);
}

// Compares mpi.txt, because loading a shim to ask it would also load that shim's MPI.
static bool find_shim(const char* identity, char path[PATH_MAX]) {
  const bool is_among_many = is_site_wide();
  for (int number = 0; number == 0 || is_among_many; number++) {
    char folder[32] = ".", name[64], fitting[kIdentityBytes] = "";
    if (is_among_many) snprintf(folder, sizeof folder, "shims/%d", number);
    snprintf(name, sizeof name, "%s/mpi.txt", folder);
    FILE* file = fopen(beside_preload(path, name), "re");
    if (!file) break;
    const bool fits = fgets(fitting, sizeof fitting, file) && strcmp(fitting, identity) == 0;
    fclose(file);
    snprintf(name, sizeof name, "%s/shim.so", folder);
    if (fits) return *beside_preload(path, name);
  }
  return false;
}

static int index_of(const char* name) {
  int index = 0;
  while (strcmp(kNames[index], name) != 0) index++;
  return index;
}

bool attach_shim(void* mpi, void** functions) {
  char identity[kIdentityBytes] = "an MPI older than version 3", path[PATH_MAX];
  if (!identify(dlsym(mpi, "PMPI_Get_library_version"), identity) || !find_shim(identity, path)) {
    warn_of_plain_mpi(is_site_wide() ? "this site has no shim for %s. Add its mpicc to `offramp mpi-shim --install`"
                                     : "this shim was built for another MPI than %s. Run `offramp mpi-shim --mpicc CC` "
                                       "with the program's mpicc",
                      identity);
    return false;
  }
  void* shim = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!shim || dlsym(shim, kNames[kMPI_Init]) != functions[kMPI_Init]) {
    warn_of_plain_mpi("%s", shim ? "the process has two MPIs" : dlerror());
    return false;
  }
  // The shim has only the functions of its own MPI.
  const char* const* names = ((const char* const* (*)(bool))dlsym(shim, "offramp_mpi_prepare"))(is_site_wide());
  void* own[kFunctions];
  for (int i = 0; names[i]; i++) own[i] = functions[index_of(names[i])];
  ((void (*)(void**))dlsym(shim, "offramp_mpi_attach"))(own);
  for (int i = 0; names[i]; i++) functions[index_of(names[i])] = own[i];
  return true;
}
