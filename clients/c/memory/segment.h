// Memory whose life the library knows.
#pragma once

#include "../direct/channel.h"

typedef struct ofr_segment {
  // The agent's name for it, while the two share it; else 0.
  uint32_t id;
  char* address;
  size_t bytes;
  // The caller's own mapping, from offramp_register.
  bool registered;
  // From offramp_allocate_shared.
  bool one_sided;
  // Requests, one-sided segments and posted transfers.
  size_t users;
  // Its last user frees it.
  bool unwanted;
  // Why it was withdrawn from the agent, if it was.
  offramp_code fenced;
  // Of all of it, from its first direct call on.
  pin pin;
  // While the process forks: the child's copy.
  void* snapshot;
} segment;

// Both return NULL, with this thread's error set, if they cannot.
segment* ofr_map_private(size_t bytes);
segment* ofr_map_shared(uint32_t id, int fd, size_t bytes);
// Frees it, and unmaps it unless it is registered.
void ofr_unmap(segment* segment);

// Puts a shared one out of reach of a DPU that could not be stopped, by moving a private copy over it.
bool ofr_fence(segment* segment, offramp_code why);

// These give a forked child its own copy of a shared one.
void ofr_take_snapshot(segment* segment);
void ofr_use_snapshot(segment* segment, bool in_child);
