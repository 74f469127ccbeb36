// What LD_PRELOAD names. It is loaded into shells, launchers and daemons too, so it needs only libc and does nothing
// until a process calls MPI. Then it finds that MPI, however it was loaded, and loads the shim proper from beside
// itself.
//
// The shim stands behind each function's PMPI_ name. That is the name that Open MPI's Fortran bindings and MPICH's
// mpi_f08 call, so Fortran needs no wrappers. The MPI_ name leads there too, through any profiler that the program has.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "functions.h"

#ifdef OPEN_MPI
static const bool kForOpenMpi = true;
#else
static const bool kForOpenMpi = false;
#endif

#define INDEX(name, arity) k##name,
enum { FUNCTIONS(INDEX, INDEX) kFunctions };
#define NAME(name, arity) "PMPI_" #name,
#define EXTENSION_NAME(name, arity) "PMPIX_" #name,
static const char* const kNames[] = {FUNCTIONS(NAME, EXTENSION_NAME)};

// Of the PMPI_ names, and then of the MPI_ names.
static void* targets[2 * kFunctions];

static Dl_info home_of(const void* address) {
  Dl_info info = {0};
  dladdr(address, &info);
  return info;
}

static bool is_foreign(const void* address) {
  return address && home_of(address).dli_fbase != home_of(targets).dli_fbase;
}

// RTLD_NEXT would miss a library that Python has loaded with RTLD_LOCAL.
static void* library_with(const char* symbol) {
  for (const struct link_map* object = _r_debug.r_map; object; object = object->l_next) {
    void* library = object->l_name[0] ? dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!library) continue;
    if (is_foreign(dlsym(library, symbol))) return library;
    dlclose(library);
  }
  return NULL;
}

static bool is_first_rank(void) {
  const char* const variables[] = {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"};
  for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
    const char* rank = getenv(variables[i]);
    if (rank) return atoi(rank) == 0;
  }
  return true;
}

// Returns why it could not.
static const char* attach(void* mpi, void** functions) {
  const char* const another = "this shim was built for another MPI";
  if ((dlsym(mpi, "ompi_mpi_comm_world") != NULL) != kForOpenMpi) return another;
  const char* self = home_of(targets).dli_fname;
  const char* slash = strrchr(self, '/');
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%.*sshim.so", slash ? (int)(slash + 1 - self) : 0, self);
  void* shim = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!shim) return dlerror();
  if (dlsym(shim, kNames[kInit]) != functions[kInit]) return another;
  ((void (*)(void**))dlsym(shim, "offramp_mpi_attach"))(functions);
  return NULL;
}

// What the MPI_ name would lead to without the shim, if that is not MPI itself.
static void* wrapper_of(void* mpi, int index) {
  void* next = dlsym(RTLD_NEXT, kNames[index] + 1);
  if (!next) next = dlsym(mpi, kNames[index] + 1);
  if (!is_foreign(next)) return NULL;
  void* library = dlopen(home_of(next).dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  const bool is_mpi = !library || home_of(dlsym(library, kNames[index])).dli_fbase == home_of(next).dli_fbase;
  if (library) dlclose(library);
  return is_mpi ? NULL : next;
}

// A wrapper that finds MPI by dlsym would take some calls past the shim, such as the wait for an offloaded one.
static bool calls_pmpi(const void* wrapper) {
  Dl_info info;
  struct link_map* object;
  if (!dladdr1(wrapper, &info, (void**)&object, RTLD_DL_LINKMAP)) return false;
  uintptr_t names = 0, bytes = 0;
  for (const ElfW(Dyn)* entry = object->l_ld; entry->d_tag != DT_NULL; entry++) {
    if (entry->d_tag == DT_STRTAB) names = entry->d_un.d_ptr;
    if (entry->d_tag == DT_STRSZ) bytes = entry->d_un.d_val;
  }
  // Not every loader relocates it.
  if (names < object->l_addr) names += object->l_addr;
  return memmem((const void*)names, bytes, "PMPI_", 5) != NULL;
}

static void resolve_all(void) {
  // The stubs that serial builds of some solvers carry have no PMPI_ names.
  void* mpi = library_with(kNames[kInit]);
  void* library = mpi ? mpi : library_with(kNames[kInit] + 1);
  if (!library) return;
  void *functions[kFunctions], *wrappers[kFunctions];
  const char* bypasser = NULL;
  for (int i = 0; i < kFunctions; i++) {
    functions[i] = dlsym(library, kNames[i] + !mpi);
    wrappers[i] = mpi ? wrapper_of(mpi, i) : NULL;
    if (wrappers[i] && !calls_pmpi(wrappers[i])) bypasser = home_of(wrappers[i]).dli_fname;
  }
  const char* obstacle = mpi && !bypasser ? attach(mpi, functions) : NULL;
  if (obstacle && is_first_rank()) {
    fprintf(stderr, "offramp: running on plain MPI: %s. Run `offramp mpi-shim --mpicc CC` with the program's mpicc\n",
            obstacle);
  } else if (bypasser && is_first_rank()) {
    fprintf(stderr, "offramp: running on plain MPI: %s wraps MPI without PMPI. Put it before the shim in LD_PRELOAD\n",
            bypasser);
  }
  for (int i = 0; i < kFunctions; i++) {
    __atomic_store_n(&targets[i], functions[i], __ATOMIC_RELEASE);
    __atomic_store_n(&targets[kFunctions + i], wrappers[i] ? wrappers[i] : functions[i], __ATOMIC_RELEASE);
  }
}

__attribute__((cold, noinline)) static void* resolve(int index) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, resolve_all);
  if (targets[index]) return targets[index];
  fprintf(stderr, "offramp: %s was called, but no library in this process has it\n", kNames[index % kFunctions] + 1);
  abort();
}

// Arguments travel as machine words, so that they also reach an MPI whose handles differ from this one's.
#define WORDS_0(word)
#define WORDS_1(word) word a
#define WORDS_2(word) WORDS_1(word), word b
#define WORDS_3(word) WORDS_2(word), word c
#define WORDS_4(word) WORDS_3(word), word d
#define WORDS_5(word) WORDS_4(word), word e
#define WORDS_6(word) WORDS_5(word), word f
#define WORDS_7(word) WORDS_6(word), word g
#define WORDS_8(word) WORDS_7(word), word h
#define WORDS_9(word) WORDS_8(word), word i
#define WORDS_10(word) WORDS_9(word), word j
#define WORDS_11(word) WORDS_10(word), word k
#define WORDS_12(word) WORDS_11(word), word l

#define FORWARD(symbol, index, arity)                                  \
  int forward_##symbol(WORDS_##arity(uintptr_t)) __asm__(#symbol);     \
  int forward_##symbol(WORDS_##arity(uintptr_t)) {                     \
    void* target = __atomic_load_n(&targets[index], __ATOMIC_ACQUIRE); \
    if (__builtin_expect(!target, 0)) target = resolve(index);         \
    return ((__typeof__(forward_##symbol)*)target)(WORDS_##arity());   \
  }
#define FORWARD_BOTH(name, arity) FORWARD(PMPI_##name, k##name, arity) FORWARD(MPI_##name, kFunctions + k##name, arity)
#define FORWARD_EXTENSION(name, arity) \
  FORWARD(PMPIX_##name, k##name, arity) FORWARD(MPIX_##name, kFunctions + k##name, arity)
FUNCTIONS(FORWARD_BOTH, FORWARD_EXTENSION)

#ifdef OPEN_MPI
// Open MPI's mpirun gives ranks on other nodes only the variables that it is told to, and a job with the shim on some
// ranks cannot start. Unlike mca_base_env_list, these lists do not rule out -x.
__attribute__((constructor)) static void reach_other_nodes(void) {
  const char* name = program_invocation_short_name;
  if (strncmp(name, "mpirun", 6) && strncmp(name, "mpiexec", 7) && strcmp(name, "orterun")) return;
  if (!getenv("LD_PRELOAD")) return;
  if (OMPI_MAJOR_VERSION < 5) {
    setenv("OMPI_MCA_mca_base_env_list_internal", "LD_PRELOAD", 0);
  } else {
    // The first two are its default.
    setenv("PMIX_MCA_pmdl_ompi_include_envars", "OMPI_*,OPAL_*,LD_PRELOAD", 0);
  }
}
#endif
