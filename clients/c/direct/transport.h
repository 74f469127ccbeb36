// How a DPU reaches a direct rank's memory. Each kind of link implements this interface in one file. To add one,
// declare it below and list it in TRANSPORTS in channel.c. core/native/plane/transports/link.h has the DPU's side.
//
// A function that fails sets this thread's error. No function sleeps unless its comment says so.
#pragma once

#include "../memory/pointers.h"
#include "../session/lane.h"

typedef struct {
  // The link's name, as offramp_group_link returns it.
  const char* link;
  // Whether this process can use the link at all.
  offramp_code (*check)(void);
  // The transport adds any descriptors of its own to the lane's epoll, under the lane's number.
  offramp_code (*open)(const lane* lane, uint8_t traffic_class, void** state);
  // Called with each record that is not a message, and with NULL when the transport's descriptors may be ready. Returns
  // OFFRAMP_PENDING until the DPU should be able to reach this process.
  offramp_code (*advance)(void* state, const record* record);
  // Optional. Called when the DPU could not reach this process. Returns whether to try again.
  bool (*retry)(void* state);
  // Optional: for a link on which the DPU needs a key. `unpin` gets `handle`.
  offramp_code (*pin)(void* state, extent memory, bool writes, void** handle, uint32_t* key);
  void (*unpin)(void* handle);
  // The fence: once it returns, the DPU cannot touch this process's memory, whatever state the DPU is in. It may sleep
  // briefly. Everything has been unpinned before. A forked child only frees its copies, because the parent still uses
  // the link.
  void (*close)(void* state, bool forked);
} transport;

extern const transport ofr_rdma, ofr_dma;
