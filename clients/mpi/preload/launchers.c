// Makes launchers give every rank the user's own LD_PRELOAD and settings. A job cannot start with the shim on only some
// ranks.
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "preload.h"

static bool starts_with(const char* text, const char* start) { return strncmp(text, start, strlen(start)) == 0; }

// Debian adds a suffix, as in mpirun.openmpi.
static bool is_program_among(const char* const* names) {
  const char* program = program_invocation_short_name;
  for (; *names; names++) {
    if (starts_with(program, *names) && strchr(".-_", program[strlen(*names)])) return true;
  }
  return false;
}

// Whether ranks need this environment entry. The site's module sets LD_PRELOAD and ASAN_OPTIONS.
static bool is_for_ranks(const char* entry) {
  return starts_with(entry, "LD_PRELOAD=") || starts_with(entry, "ASAN_OPTIONS=") || starts_with(entry, "OFFRAMP_MPI_");
}

// Sets `variable` to the names that ranks need, followed by `list`.
static void prepend_names(const char* variable, const char* list, char separator) {
  char* text;
  size_t bytes;
  FILE* stream = open_memstream(&text, &bytes);
  if (!stream) return;
  for (char** entry = environ; *entry; entry++) {
    if (is_for_ranks(*entry)) fprintf(stream, "%.*s%c", (int)strcspn(*entry, "="), *entry, separator);
  }
  if (fflush(stream) == 0 && !starts_with(list, text) && fputs(list, stream) != EOF && fflush(stream) == 0) {
    setenv(variable, text, 1);
  }
  fclose(stream);
  free(text);
}

// Puts what ranks need at the head of `*entries`, so that the user's own values replace it.
static void prepend_entries(char*** entries) {
  size_t count = 0;
  while (*entries && (*entries)[count]) count++;
  for (char** entry = environ; *entry; entry++) {
    char** longer = is_for_ranks(*entry) ? realloc(*entries, (count + 2) * sizeof *longer) : NULL;
    if (!longer) continue;
    memmove(longer + 1, longer, count * sizeof *longer);
    longer[0] = strdup(*entry);
    longer[++count] = NULL;
    *entries = longer;
  }
}

static char env_list_delimiter(void* opal) {
  int (*find)(const char*, int*) = dlsym(opal, "mca_base_var_find_by_name");
  int (*get)(int, const char***, void*, void*) = dlsym(opal, "mca_base_var_get_value");
  int index;
  const char** value;
  const bool has_one = find && get && !find("mca_base_env_list_delimiter", &index) && !get(index, &value, NULL, NULL);
  return has_one && *value ? **value : ';';
}

// Open MPI passes only the variables that it is told to pass. Up to version 4 they are named either by
// mca_base_env_list or by -x, and using both is an error. Configuration files may use either, so only mpirun knows
// which. mpirun calls this function for the -x options of its tune files, just before it reads the others.
__asm__(".symver forward_tuned_variables,mca_base_var_process_env_list_from_file@OFFRAMP");
EXPORTED int forward_tuned_variables(char*** entries) {
  const char *const name = "mca_base_var_process_env_list_from_file", *const variable = "OMPI_MCA_mca_base_env_list";
  void* opal = library_with(name);
  const int code = ((int (*)(char***))dlsym(opal, name))(entries);
  if (getenv(variable)) {
    prepend_names(variable, getenv(variable), env_list_delimiter(opal));
  } else if (code == 0) {
    prepend_entries(entries);
  }
  return code;
}

// This list can be combined with -x and mca_base_env_list. Setting it replaces its default, so the default is repeated.
// A list in a PMIx settings file is overridden, and a list given by --pmixmca must name LD_PRELOAD itself.
static void tell_open_mpi_5(void) {
  const char* const variable = "PMIX_MCA_pmdl_ompi_include_envars";
  prepend_names(variable, getenv(variable) ? getenv(variable) : "OMPI_*,OPAL_*", ',');
}

// Removes the module from a launcher daemon's LD_PRELOAD. The daemon may get the module from a login script, and its
// ranks would inherit it even if the user has unloaded the module or told the launcher to pass no variables.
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
  const char* const launchers[] = {"mpirun", "mpiexec", "prterun", "prun", "oshrun", "shmemrun", NULL};
  const char* const daemons[] = {"orted", "prted", "prte", "hydra_pmi_proxy", NULL};
  const char* preloads = getenv("LD_PRELOAD");
  if (preloads && is_program_among(launchers)) tell_open_mpi_5();
  if (preloads && is_program_among(daemons)) unload_module(preloads);
}
