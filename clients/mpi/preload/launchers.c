// A job with the shim on only some of its ranks cannot start. So every rank must get what the launcher's caller had.
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool starts_with(const char* text, const char* start) { return strncmp(text, start, strlen(start)) == 0; }

// Debian adds a suffix, as in mpirun.openmpi.
static bool is_program_among(const char* const* names) {
  const char* program = program_invocation_short_name;
  for (; *names; names++) {
    if (starts_with(program, *names) && strchr(".-_", program[strlen(*names)])) return true;
  }
  return false;
}

// Adds the variables that ranks need to the list in `variable`, which if unset stands for `preset`.
static void add_to_list(const char* variable, const char* preset, const char* separator) {
  char* list;
  size_t bytes;
  FILE* stream = open_memstream(&list, &bytes);
  if (!stream) return;
  const char* start = getenv(variable) ? getenv(variable) : preset;
  fprintf(stream, "%s%sLD_PRELOAD", start, *start ? separator : "");
  for (char** entry = environ; *entry; entry++) {
    if (!starts_with(*entry, "OFFRAMP_MPI_") && !starts_with(*entry, "ASAN_OPTIONS=")) continue;
    fprintf(stream, "%s%.*s", separator, (int)strcspn(*entry, "="), *entry);
  }
  if (fclose(stream) == 0 && !strstr(start, "LD_PRELOAD")) setenv(variable, list, 1);
  free(list);
}

// Open MPI gives ranks on other nodes only the variables that it is told to. Unlike mca_base_env_list, these lists do
// not rule out -x. The first is read by Open MPI 4, and the second by 5.
static void reach_other_nodes(void) {
  add_to_list("OMPI_MCA_mca_base_env_list_internal", "", ";");
  add_to_list("PMIX_MCA_pmdl_ompi_include_envars", "OMPI_*,OPAL_*", ",");
}

// A launcher's daemon may have the module from a login script, or by running on the launcher's own node. Its ranks
// would inherit it even if the user has unloaded the module, or has told the launcher to pass nothing on.
static void unload_module(const char* preloads) {
  static const char kEnding[] = "/$PLATFORM/libofframp-mpi.so";
  const char* ending = strstr(preloads, kEnding);
  if (!ending) return;
  const char *start = ending, *end = ending + strlen(kEnding);
  while (start > preloads && !strchr(": ", start[-1])) start--;
  char* rest;
  if (asprintf(&rest, "%.*s%s", (int)(start - preloads), preloads, *end ? end + 1 : end) < 0) return;
  *rest ? setenv("LD_PRELOAD", rest, 1) : unsetenv("LD_PRELOAD");
  free(rest);
}

__attribute__((constructor)) static void prepare_launcher(void) {
  const char* const launchers[] = {"mpirun", "mpiexec", "orterun", "prterun", "prun", "oshrun", "shmemrun", NULL};
  const char* const daemons[] = {"orted", "prted", "prte", "hydra_pmi_proxy", NULL};
  const char* preloads = getenv("LD_PRELOAD");
  if (preloads && is_program_among(launchers)) reach_other_nodes();
  if (preloads && is_program_among(daemons)) unload_module(preloads);
}
