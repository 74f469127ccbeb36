#include "objects.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// Returns false if the object has no symbols.
static bool read_object(const struct dl_phdr_info* info, Object* object) {
  *object = (Object){.base = info->dlpi_addr, .segments = info->dlpi_phdr, .segment_count = info->dlpi_phnum};
  for (int i = 0; i < info->dlpi_phnum; i++) {
    const ElfW(Phdr)* segment = &info->dlpi_phdr[i];
    if (segment->p_type == PT_DYNAMIC) object->dynamic = (const void*)(object->base + segment->p_vaddr);
  }
  size_t soname = 0, data_bytes = 0, relative = 0, call_bytes = 0;
  for (const ElfW(Dyn)* entry = object->dynamic; entry && entry->d_tag != DT_NULL; entry++) {
    const uintptr_t value = entry->d_un.d_val;
    // The loader has added the base to some addresses and not to others.
    const void* address = (const void*)(value < object->base ? object->base + value : value);
    // clang-format off
    switch (entry->d_tag) {
      case DT_STRTAB:    object->strings = address;     break;
      case DT_STRSZ:     object->string_bytes = value;  break;
      case DT_SYMTAB:    object->symbols = address;     break;
      case DT_VERSYM:    object->versions = address;    break;
      case DT_GNU_HASH:  object->gnu_hash = address;    break;
      case DT_HASH:      object->hash = address;        break;
      case DT_RELA:      object->data.begin = address;  break;
      case DT_JMPREL:    object->calls.begin = address; break;
      case DT_RELASZ:    data_bytes = value;            break;
      case DT_RELACOUNT: relative = value;              break;
      case DT_PLTRELSZ:  call_bytes = value;            break;
      case DT_SONAME:    soname = value;                break;
    }
    // clang-format on
  }
  if (!object->strings || !object->symbols) return false;
  object->data.end = object->data.begin + data_bytes / sizeof(ElfW(Rela));
  object->data.begin += relative;
  object->calls.end = object->calls.begin + call_bytes / sizeof(ElfW(Rela));
  object->path = info->dlpi_name;
  const char* slash = strrchr(object->path, '/');
  object->soname = soname ? object->strings + soname : slash ? slash + 1 : object->path;
  return true;
}

typedef struct {
  size_t next, first;
  bool (*visit)(const Object*, void*);
  void* context;
} Search;

static int visit_next(struct dl_phdr_info* info, size_t size __attribute__((unused)), void* context) {
  Search* search = context;
  Object object;
  return search->next++ >= search->first && read_object(info, &object) && search->visit(&object, search->context);
}

bool find_object(size_t first, bool (*visit)(const Object*, void*), void* context) {
  return dl_iterate_phdr(visit_next, &(Search){0, first, visit, context});
}

typedef struct {
  const void* address;
  Object* found;
} Place;

static bool is_at(const Object* object, void* context) {
  const Place* place = context;
  *place->found = *object;
  return contains(object, place->address);
}

bool find_object_at(const void* address, Object* found) { return find_object(0, is_at, &(Place){address, found}); }

typedef struct {
  size_t loaded, added;
} Counts;

// The loader calls this under its lock.
static int count_next(struct dl_phdr_info* info, size_t size __attribute__((unused)), void* context) {
  static unsigned long long adds_seen;
  Counts* counts = context;
  counts->loaded++;
  counts->added += info->dlpi_adds - adds_seen;
  adds_seen = info->dlpi_adds;
  return counts->added == 0;
}

size_t first_new_object(void) {
  Counts counts = {0, 0};
  dl_iterate_phdr(count_next, &counts);
  return counts.added == 0 ? SIZE_MAX : counts.added < counts.loaded ? counts.loaded - counts.added : 0;
}

static const ElfW(Phdr) * segment_at(const Object* object, ElfW(Word) type, uintptr_t address) {
  for (const ElfW(Phdr)* segment = object->segments; segment < object->segments + object->segment_count; segment++) {
    if (segment->p_type == type && address - object->base - segment->p_vaddr < segment->p_memsz) return segment;
  }
  return NULL;
}

bool contains(const Object* object, const void* address) { return segment_at(object, PT_LOAD, (uintptr_t)address); }

bool is_linked_to(const Object* object, const Object* library) {
  for (const ElfW(Dyn)* entry = object->dynamic; entry->d_tag != DT_NULL; entry++) {
    if (entry->d_tag == DT_NEEDED && strcmp(object->strings + entry->d_un.d_val, library->soname) == 0) return true;
  }
  return false;
}

static bool is_definition(const Object* object, uint32_t index, const char* name) {
  const ElfW(Sym)* symbol = &object->symbols[index];
  return symbol->st_shndx != SHN_UNDEF && strcmp(object->strings + symbol->st_name, name) == 0;
}

uint32_t find_symbol(const Object* object, const char* name) {
  const uint32_t* table = object->gnu_hash;
  if (!table) {
    for (uint32_t index = 1; object->hash && index < object->hash[1]; index++) {
      if (is_definition(object, index, name)) return index;
    }
    return 0;
  }
  const uint32_t bucket_count = table[0], first_hashed = table[1], filter_words = table[2];
  if (bucket_count == 0) return 0;
  const uint32_t* buckets = (const uint32_t*)((const ElfW(Addr)*)(table + 4) + filter_words);
  uint32_t hash = 5381;
  for (const char* at = name; *at; at++) hash = hash * 33 + (unsigned char)*at;
  for (uint32_t index = buckets[hash % bucket_count]; index != 0; index++) {
    // An entry's lowest bit marks the end of the bucket.
    const uint32_t entry = buckets[bucket_count + index - first_hashed];
    if ((entry | 1) == (hash | 1) && is_definition(object, index, name)) return index;
    if (entry & 1) break;
  }
  return 0;
}

void overwrite(const Object* object, const void* address, const void* value, size_t bytes) {
  const uintptr_t page_bytes = getpagesize(), page = (uintptr_t)address & -page_bytes;
  const ElfW(Word) flags = segment_at(object, PT_LOAD, (uintptr_t)address)->p_flags;
  // The loader protects a page if the RELRO segment reaches its end.
  const bool is_read_only = !(flags & PF_W) || segment_at(object, PT_GNU_RELRO, page + page_bytes - 1);
  const int protection = PROT_READ | (flags & PF_X ? PROT_EXEC : 0);
  if (is_read_only && mprotect((void*)page, page_bytes, protection | PROT_WRITE) != 0) return;
  memcpy((void*)address, value, bytes);
  if (is_read_only) mprotect((void*)page, page_bytes, protection);
}
