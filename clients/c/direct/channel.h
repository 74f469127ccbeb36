// A channel is a direct lane together with the transport by which the DPU reaches this process's memory.
#pragma once

#include "transport.h"

typedef struct channel channel;

// Memory that a channel's DPU can reach. The struct is in the channel's list, so it must not move while pinned.
typedef struct pin {
  channel* channel;
  struct pin *next, **link;
  void* handle;
  uint32_t key;
} pin;

struct channel {
  channel* next;
  lane lane;
  const transport* transport;
  void* state;
  enum { CONNECTING, PROBING, READY } stage;
  // Ticks spent waiting for READY.
  int ticks;
  pin* pins;
};

// Sets this thread's error unless this process can be direct over a link of that kind.
offramp_code ofr_check_link(const char* link);
// Whether ranks can be direct over such a link at all.
bool ofr_is_direct_link(const char* link);

// Takes over `fd`. Returns NULL, with this thread's error set, if it cannot.
channel* ofr_open_channel(const char* link, int epoll, const offramp_v1_Admitted* admitted, int fd);
// Fences as `close` in transport.h does, unpins everything, and frees the channel.
void ofr_close_channel(channel* channel, bool forked);

offramp_code ofr_pin(channel* channel, extent memory, bool writes, pin* pin);
// Does nothing if `pin` is not pinned.
void ofr_unpin(pin* pin);
