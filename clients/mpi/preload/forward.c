// Exports MPI's functions, and forwards each to the shim or to MPI itself.
//
// The shim intercepts the PMPI_ name of each function. Open MPI's Fortran bindings and MPICH's mpi_f08 call that name,
// so Fortran needs no wrappers. The MPI_ name leads to the shim too, through the program's profiler if it has one.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "objects.h"
#include "preload.h"

#define NAME(name, arity) "PMPI_" #name,
#define EXTENSION_NAME(name, arity) "PMPIX_" #name,
const char kNames[kFunctions][40] = {FUNCTIONS(NAME, EXTENSION_NAME)};

// The targets of the PMPI_ names, followed by those of the MPI_ names.
static void* targets[2 * kFunctions];

static Object home_of(const void* address) {
  Object home;
  return find_object_at(address, &home) ? home : (Object){0};
}

static bool is_foreign(const void* address) { return address && home_of(address).dynamic != home_of(targets).dynamic; }

void* library_with(const char* symbol) {
  for (const struct link_map* object = _r_debug.r_map; object; object = object->l_next) {
    void* library = object->l_name[0] ? dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!library) continue;
    if (is_foreign(dlsym(library, symbol))) return library;
    dlclose(library);
  }
  return NULL;
}

// Returns another library's wrapper of the MPI_ name, such as a profiler's, or null.
static void* wrapper_of(void* mpi, int index) {
  void* next = dlsym(RTLD_NEXT, kNames[index] + 1);
  if (!next) next = dlsym(mpi, kNames[index] + 1);
  if (!is_foreign(next)) return NULL;
  const Object home = home_of(next);
  return !home.dynamic || find_symbol(&home, kNames[index]) ? NULL : next;
}

// A wrapper that finds MPI by dlsym would bypass the shim for some calls, such as the wait for an offloaded call.
static bool calls_pmpi(const void* wrapper) {
  const Object home = home_of(wrapper);
  return memmem(home.strings, home.string_bytes, "PMPI_", 5) != NULL;
}

static void resolve_all(void) {
  void* mpi = library_with(kNames[kMPI_Init]);
  void *functions[kFunctions], *wrappers[kFunctions];
  const char* bypasser = NULL;
  for (int i = 0; i < kFunctions; i++) {
    functions[i] = dlsym(mpi, kNames[i]);
    wrappers[i] = wrapper_of(mpi, i);
    if (wrappers[i] && !calls_pmpi(wrappers[i])) bypasser = home_of(wrappers[i]).path;
  }
  if (bypasser) {
    warn_of_plain_mpi("%s wraps MPI without PMPI. Put it before the shim in LD_PRELOAD", bypasser);
  } else if (attach_shim(mpi, functions)) {
    reveal_names();
  }
  for (int i = 0; i < kFunctions; i++) {
    __atomic_store_n(&targets[i], functions[i], __ATOMIC_RELEASE);
    __atomic_store_n(&targets[kFunctions + i], wrappers[i] ? wrappers[i] : functions[i], __ATOMIC_RELEASE);
  }
}

__attribute__((cold, noinline)) static void* resolve(int index) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  const char* name = kNames[index % kFunctions] + index / kFunctions;
  if (library_with(kNames[kMPI_Init])) pthread_once(&once, resolve_all);
  void* target = __atomic_load_n(&targets[index], __ATOMIC_ACQUIRE);
  // Some solvers have serial MPI stubs with no PMPI_ names, and a library may supply a function that MPI lacks.
  void* library = target ? NULL : library_with(name);
  if (library) __atomic_store_n(&targets[index], target = dlsym(library, name), __ATOMIC_RELEASE);
  // Clear the error, so that the program's dlerror does not see it.
  dlerror();
  if (target) return target;
  fprintf(stderr, "offramp: %s was called, but no library in this process has it\n", name);
  // The loader exits with the same status for a missing symbol.
  _exit(127);
}

// Arguments are passed as machine words, because the types of handles differ between MPIs.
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

// One @ makes the version hidden: see lookups.c.
#define FORWARD(symbol, index, arity)                                  \
  __asm__(".symver forward_" #symbol "," #symbol "@OFFRAMP");          \
  EXPORTED int forward_##symbol(WORDS_##arity(uintptr_t)) {            \
    void* target = __atomic_load_n(&targets[index], __ATOMIC_ACQUIRE); \
    if (__builtin_expect(!target, 0)) target = resolve(index);         \
    return ((__typeof__(forward_##symbol)*)target)(WORDS_##arity());   \
  }
#define FORWARD_BOTH(symbol, arity) FORWARD(P##symbol, k##symbol, arity) FORWARD(symbol, kFunctions + k##symbol, arity)
#define FORWARD_STANDARD(name, arity) FORWARD_BOTH(MPI_##name, arity)
#define FORWARD_EXTENSION(name, arity) FORWARD_BOTH(MPIX_##name, arity)
FUNCTIONS(FORWARD_STANDARD, FORWARD_EXTENSION)
