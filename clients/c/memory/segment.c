#include "segment.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE_BYTES (2 << 20)

// An empty allocation still has an address of its own.
static size_t mapped_bytes(size_t bytes) { return bytes > 0 ? bytes : 1; }

// Aligns large mappings for huge pages, which a DPU accesses faster. Returns NULL on failure.
static char* map_pages(size_t bytes) {
  const size_t page = getpagesize(), length = (mapped_bytes(bytes) + page - 1) / page * page;
  const size_t slack = bytes >= HUGE_PAGE_BYTES ? HUGE_PAGE_BYTES : 0;
  char* const room = mmap(NULL, length + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED || slack == 0) return room == MAP_FAILED ? NULL : room;
  const size_t before = -(uintptr_t)room % HUGE_PAGE_BYTES;
  if (before > 0) munmap(room, before);
  munmap(room + before + length, slack - before);
  madvise(room + before, length, MADV_HUGEPAGE);
  return room + before;
}

static segment* adopt(uint32_t id, char* address, size_t bytes, const char* why_not) {
  segment* made = address ? malloc(sizeof *made) : NULL;
  if (made) {
    *made = (segment){.id = id, .address = address, .bytes = bytes};
  } else {
    ofr_fail(OFFRAMP_RESOURCE_EXHAUSTED, "cannot map %zu bytes: %s", bytes, why_not ? why_not : strerror(errno));
    if (address) munmap(address, mapped_bytes(bytes));
  }
  return made;
}

segment* ofr_map_private(size_t bytes) { return adopt(0, map_pages(bytes), bytes, NULL); }

segment* ofr_map_shared(uint32_t id, int fd, size_t bytes) {
  char* const address = mmap(NULL, mapped_bytes(bytes), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  return adopt(id, address == MAP_FAILED ? NULL : address, bytes,
               fd < 0 ? "this process has too many open files" : NULL);
}

void ofr_unmap(segment* segment) {
  ofr_unpin(&segment->pin);
  if (!segment->registered) munmap(segment->address, mapped_bytes(segment->bytes));
  free(segment);
}

static void* copy_of(const segment* segment) {
  char* const copy = map_pages(segment->bytes);
  return copy ? memcpy(copy, segment->address, segment->bytes) : NULL;
}

static bool replace(segment* segment, void* copy) {
  const size_t bytes = mapped_bytes(segment->bytes);
  if (!copy) return false;
  if (mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, segment->address) != MAP_FAILED) return true;
  munmap(copy, bytes);
  return false;
}

bool ofr_fence(segment* segment, offramp_code why) {
  if (segment->fenced) return true;
  segment->fenced = why;
  return replace(segment, copy_of(segment));
}

static bool is_shared(const segment* segment) { return segment->id && !segment->fenced; }

void ofr_take_snapshot(segment* segment) { segment->snapshot = is_shared(segment) ? copy_of(segment) : NULL; }

void ofr_use_snapshot(segment* segment, bool in_child) {
  if (!is_shared(segment)) return;
  if (!in_child) {
    if (segment->snapshot) munmap(segment->snapshot, mapped_bytes(segment->bytes));
    return;
  }
  // If there is no memory for a copy, make the pages read-only, so that the child cannot change the parent's data.
  if (!replace(segment, segment->snapshot)) mprotect(segment->address, mapped_bytes(segment->bytes), PROT_READ);
  segment->id = 0;
}
