// Reads and edits the ELF objects that are loaded. Unlike dlopen, none of this runs an object's constructors.
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A bit in an entry of DT_VERSYM.
enum { kHiddenVersion = 0x8000 };

typedef struct {
  const ElfW(Rela) * begin, *end;
} Relocations;

typedef struct {
  uintptr_t base;
  const ElfW(Phdr) * segments;
  int segment_count;
  const ElfW(Dyn) * dynamic;
  const char *path, *soname, *strings;
  size_t string_bytes;
  const ElfW(Sym) * symbols;
  const ElfW(Half) * versions;
  const uint32_t *gnu_hash, *hash;
  // `data` leaves out the relative relocations, which name no symbol.
  Relocations data, calls;
} Object;

// Visits objects in load order, from number `first`, until `visit` returns true. Returns whether it did.
bool find_object(size_t first, bool (*visit)(const Object* object, void* context), void* context);
bool find_object_at(const void* address, Object* found);
// The number of the first object that may have been loaded since the last call, or else SIZE_MAX.
size_t first_new_object(void);

bool contains(const Object* object, const void* address);
bool is_linked_to(const Object* object, const Object* library);
// The index of the object's definition of `name`, or 0.
uint32_t find_symbol(const Object* object, const char* name);
// Writes to one of the object's tables, even if that is read-only. If the system forbids it, nothing changes.
void overwrite(const Object* object, const void* address, const void* value, size_t bytes);
