// Segments in the program's own memory. One-sided calls reach only memory that is shared with the agent, so a buffer's
// pages are swapped for shared ones, at the same address and with the same contents. That is safe only if no other
// data lives on those pages: another thread's stores would be lost, and a forked child would share them.
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "internal.h"

typedef struct binding {
  struct binding* next;
  char *start, *shared;  // The same pages are mapped at both.
  size_t bytes;
  unsigned long inode;
  int segments;
} binding;

static binding* bindings;

#define PAGE ((uintptr_t)getpagesize())
#define PRIVATE 0

// Whether the bytes are writable and mapped from `inode`. If `found` is given, any inode is accepted and stored there.
static bool is_mapped(const char* start, size_t bytes, unsigned long inode, unsigned long* found) {
  FILE* maps = fopen("/proc/self/maps", "re");
  if (!maps) return false;
  uintptr_t next = (uintptr_t)start, end = next + bytes, low, high;
  char access[5];
  unsigned long own;
  while (next < end && fscanf(maps, "%lx-%lx %4s %*x %*s %lu%*[^\n]", &low, &high, access, &own) == 4) {
    if (high <= next) continue;
    if (access[3] == 'p') own = PRIVATE;
    if (found) inode = *found = own;
    if (low > next || access[1] != 'w' || own != inode) break;
    next = high;
  }
  fclose(maps);
  return next >= end;
}

// glibc gives a large block its own mapping. The two words before the block then hold their offset in the mapping, and
// the mapping's remaining length with the IS_MMAPPED flag (2).
static bool fills_mapped_block(const char* memory, size_t bytes) {
  size_t header[2];
  const char* const chunk = memory - sizeof header;
  if (!is_mapped(chunk, sizeof header, PRIVATE, NULL)) return false;
  memcpy(header, chunk, sizeof header);
  const size_t before = header[0], length = header[1] - 2, room = length - sizeof header;
  return header[1] % 8 == 2 && ((uintptr_t)chunk - before) % PAGE == 0 && (before + length) % PAGE == 0 &&
         room >= bytes && room - bytes < 2 * PAGE;
}

// An MPI library may have pinned the old pages. It watches madvise, but some releases mishandle a fixed mremap.
static bool move_over(char* start, size_t bytes, char* from, size_t from_bytes) {
  madvise(start, bytes, MADV_DONTNEED);
  if (syscall(SYS_mremap, from, from_bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, start) != -1) return true;
  memcpy(start, from, bytes);
  return false;
}

static gaspi_return_t swap_in(binding* made) {
  TRY(ofg_result(offramp_allocate_shared(ofg_client, made->bytes, (void**)&made->shared)));
  memcpy(made->shared, made->start, made->bytes);
  // With an old length of 0, mremap maps the pages a second time.
  if (!is_mapped(made->shared, 1, 0, &made->inode) || !move_over(made->start, made->bytes, made->shared, 0)) {
    offramp_free(ofg_client, made->shared);
    return ofg_fail("cannot map shared memory over the buffer to be bound");
  }
  madvise(made->start, made->bytes, MADV_DONTFORK);
  return GASPI_SUCCESS;
}

// The program may have freed the buffer already. With no memory for a copy, it keeps the shared pages.
static void swap_out(const binding* old) {
  if (is_mapped(old->start, old->bytes, old->inode, NULL)) {
    char* const copy = mmap(NULL, old->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy != MAP_FAILED && !move_over(old->start, old->bytes, memcpy(copy, old->start, old->bytes), old->bytes))
      munmap(copy, old->bytes);
  }
  offramp_free(ofg_client, old->shared);
}

static bool lies_in(const char* memory, size_t bytes, const char* start, size_t length) {
  return memory >= start && bytes <= length && (size_t)(memory - start) <= length - bytes;
}

gaspi_return_t ofg_bind(char* memory, size_t bytes, void** shared) {
  if (offramp_is_shared(ofg_client, memory, bytes)) RETURN_VALUE(shared, memory);
  for (binding* old = bindings; old; old = old->next) {
    if (!lies_in(memory, bytes, old->start, old->bytes) || !is_mapped(memory, bytes, old->inode, NULL)) continue;
    old->segments++;
    RETURN_VALUE(shared, old->shared + (memory - old->start));
  }
  const size_t lead = (uintptr_t)memory % PAGE;
  binding fresh = {bindings, memory - lead, .bytes = (lead + bytes + PAGE - 1) / PAGE * PAGE, .segments = 1};
  if (fresh.bytes < bytes || !is_mapped(fresh.start, fresh.bytes, PRIVATE, NULL))
    return ofg_fail("the %zu bytes at %p cannot be bound, as they are not private, writable memory", bytes, memory);
  if (fresh.bytes != bytes && !fills_mapped_block(memory, bytes)) {
    return ofg_fail(
        "the %zu bytes at %p cannot be bound, as other data may share their pages; if they are a block from malloc, "
        "set MALLOC_MMAP_THRESHOLD_=0, and else bind whole pages",
        bytes, memory);
  }
  binding* made = malloc(sizeof *made);
  REQUIRE(made, GASPI_ERR_MEMALLOC);
  const gaspi_return_t result = swap_in(&fresh);
  if (result) return free(made), result;
  *(bindings = made) = fresh;
  RETURN_VALUE(shared, fresh.shared + lead);
}

void ofg_unbind(const void* shared) {
  for (binding **link = &bindings, *old; (old = *link); link = &old->next) {
    if (!lies_in(shared, 1, old->shared, old->bytes)) continue;
    if (--old->segments > 0) return;
    *link = old->next;
    swap_out(old);
    return free(old);
  }
}
