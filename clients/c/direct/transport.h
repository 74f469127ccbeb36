// How a DPU reaches a direct rank's memory. Each kind of link has one file behind this interface. A function that fails
// sets this thread's error, and none sleeps unless it says so.
#pragma once

#include "../session/lane.h"
#include "../memory/pointers.h"

typedef struct {
  const char* link;
  // Whether this process can use the link at all.
  offramp_code (*check)(void);
  // Descriptors of its own go into the lane's epoll, under the lane's number.
  offramp_code (*open)(const lane* lane, uint8_t traffic_class, void** state);
  // Takes a record that is no message; or NULL, when its own descriptors may be ready. Returns OFFRAMP_PENDING until
  // the DPU should be able to reach this process.
  offramp_code (*advance)(void* state, const record* record);
  // Optional. The DPU could not: returns whether something has been done that makes another try worthwhile.
  bool (*retry)(void* state);
  // Optional, where the DPU needs a key. `handle` is for `unpin`.
  offramp_code (*pin)(void* state, extent memory, bool writes, void** handle, uint32_t* key);
  void (*unpin)(void* handle);
  // The fence: once it returns, the DPU cannot touch this process's memory, whatever state it is in. It may sleep for a
  // moment. Nothing is pinned any more. A forked child only lets go, since all of it is still its parent's.
  void (*close)(void* state, bool forked);
} transport;

extern const transport ofr_rdma, ofr_dma;
