// Hides the preload's symbols from programs that probe for MPI. The preload exports the functions of every MPI, but a
// program must find only those that it would have found without the preload.
//
// - dlsym skips a name with a hidden version, but the loader still binds calls to it if that version is the object's
//   first. So our names start hidden, and are revealed when a library has them too.
// - The loader binds weak references to us. We clear them before the object's constructors run.
// - Python may load serial stubs or a second MPI for some modules only. We bind those modules to their own library,
//   because our functions lead only to the first MPI.
//
// Known gaps: a probe may find a function of an MPI that another module loaded with RTLD_LOCAL. A library from dlopen
// keeps its weak references if the program was built with -pg, or the library with -nostartfiles. Calling a function
// that no library has then ends the process.
#include <dlfcn.h>
#include <string.h>

#include "objects.h"
#include "preload.h"

// If LD_PRELOAD names two preloads, both see the first one's.
static const char kMarker;
extern EXPORTED const char offramp_mpi_preload __attribute__((alias("kMarker")));

static bool has(const Object* object, const char* name) {
  return find_symbol(object, name) && !find_symbol(object, "offramp_mpi_preload");
}

static bool has_name(const Object* object, void* name) { return has(object, name); }
static bool is_in_a_library(const char* name) { return find_object(0, has_name, (void*)name); }

void reveal_names(void) {
  Object self;
  if (!find_object_at(&kMarker, &self)) return;
  for (int i = 0; i < 2 * kFunctions; i++) {
    const char* name = kNames[i / 2] + i % 2;
    const ElfW(Half)* version = &self.versions[find_symbol(&self, name)];
    const ElfW(Half) revealed = *version & ~kHiddenVersion;
    if (*version != revealed && is_in_a_library(name)) overwrite(&self, version, &revealed, sizeof revealed);
  }
}

static const ElfW(Sym) * symbol_of(const Object* object, const ElfW(Rela) * relocation) {
  return &object->symbols[ELF64_R_SYM(relocation->r_info)];
}

static bool is_of_mpi(const char* name) { return strncmp(name + (name[0] == 'P'), "MPI", 3) == 0; }

static bool clear_weak_references(const Object* object, void* unused __attribute__((unused))) {
  for (const ElfW(Rela)* relocation = object->data.begin; relocation < object->data.end; relocation++) {
    const ElfW(Sym)* symbol = symbol_of(object, relocation);
    if (symbol->st_shndx != SHN_UNDEF || ELF64_ST_BIND(symbol->st_info) != STB_WEAK) continue;
    const char* name = object->strings + symbol->st_name;
    void *const *slot = (void*const*)(object->base + relocation->r_offset), *const null = NULL;
    if (is_of_mpi(name) && *slot && !is_in_a_library(name)) overwrite(object, slot, &null, sizeof null);
  }
  return false;
}

// Whether the program or a global library defines `name`. The loader searches those before an object's own libraries.
static bool is_global(const char* name) {
  const void* first = dlsym(RTLD_DEFAULT, name);
  Object home;
  const bool found = first && ((find_object_at(first, &home) && has(&home, name)) || dlsym(RTLD_NEXT, name));
  // Clear the error, so that the program's dlerror does not see it.
  dlerror();
  return found;
}

static void bind_to(const Object* library, const Object* object, Relocations relocations) {
  for (const ElfW(Rela)* relocation = relocations.begin; relocation < relocations.end; relocation++) {
    const char* name = object->strings + symbol_of(object, relocation)->st_name;
    const ElfW(Sym)* definition = &library->symbols[is_of_mpi(name) ? find_symbol(library, name) : 0];
    if (ELF64_ST_TYPE(definition->st_info) != STT_FUNC) continue;
    if (is_global(name)) continue;
    const uintptr_t function = library->base + definition->st_value;
    overwrite(object, (void*)(object->base + relocation->r_offset), &function, sizeof function);
  }
}

static bool bind_if_linked(const Object* object, void* context) {
  const Object* library = context;
  if (object->dynamic != library->dynamic && !is_linked_to(object, library)) return false;
  bind_to(library, object, object->data);
  bind_to(library, object, object->calls);
  return false;
}

typedef struct {
  size_t first_new;
  bool is_past_mpi;
} Walk;

// Our functions lead to the first library with PMPI_ names.
static bool bind_users_of(const Object* library, void* context) {
  Walk* walk = context;
  if (!walk->is_past_mpi && has(library, kNames[kMPI_Init])) {
    walk->is_past_mpi = true;
  } else if (has(library, kNames[kMPI_Init] + 1)) {
    find_object(walk->first_new, bind_if_linked, (void*)library);
  }
  return false;
}

__attribute__((constructor)) static void correct_new_objects(void) {
  static bool has_started;
  const char* volatile first_preload = &offramp_mpi_preload;
  const size_t first = first_preload == &kMarker ? first_new_object() : SIZE_MAX;
  if (first == SIZE_MAX) return;
  find_object(first, clear_weak_references, NULL);
  if (has_started) {
    find_object(0, bind_users_of, &(Walk){first, false});
  } else if (is_in_a_library(kNames[kMPI_Init] + 1)) {
    reveal_names();
  }
  has_started = true;
}

// Every object calls this gprof hook after relocation and before its constructors, so it signals each dlopen. Wrapping
// dlopen instead would change which RUNPATH is searched. A program built for gprof overrides this hook.
EXPORTED void __gmon_start__(void) { correct_new_objects(); }

// AddressSanitizer refuses to start after a preload, in case the preload replaces malloc. A program that defines this
// function itself and also resets ASAN_OPTIONS must add the option to one of them.
EXPORTED const char* __asan_default_options(void) { return "verify_asan_link_order=0"; }
