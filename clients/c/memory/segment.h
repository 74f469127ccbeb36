// Memory that the library tracks: allocations, registered ranges and staging.
#pragma once

#include "../direct/channel.h"

typedef struct ofr_segment {
  // The agent's number for the segment, or 0 if it is not shared.
  uint32_t id;
  char* address;
  size_t bytes;
  // The caller's own mapping, from offramp_register.
  bool registered;
  // From offramp_allocate_shared.
  bool one_sided;
  // Counts the requests, one-sided segments and posted transfers that use it.
  size_t users;
  bool free_when_unused;
  // The error that caused a fence, or OFFRAMP_OK.
  offramp_code fenced;
  // Pins the whole segment, from its first direct call on.
  pin pin;
  // While the process forks: the child's copy.
  void* snapshot;
} segment;

// On failure, both return NULL and set this thread's error.
segment* ofr_map_private(size_t bytes);
segment* ofr_map_shared(uint32_t id, int fd, size_t bytes);
// Frees it, and unmaps it unless it is registered.
void ofr_unmap(segment* segment);

// Maps a private copy over a shared segment, so that a DPU that could not be stopped no longer reaches the program's
// memory. Returns false if there is no memory for the copy.
bool ofr_fence(segment* segment, offramp_code why);

// These give a forked child its own copy of a shared segment.
void ofr_take_snapshot(segment* segment);
void ofr_use_snapshot(segment* segment, bool in_child);
