// GASPI lets collectives of different kinds run at once on one group, and ranks may start them in any order. Offramp
// matches collectives by their order. So each kind has a channel: an Offramp group of its own, made by the commit.
#pragma once

#include "internal.h"

#define MAX_GROUPS 255

typedef enum { BARRIER, ALLREDUCE, ALLREDUCE_USER, SEGMENT_CREATE, KINDS } ofg_kind;

typedef struct {
  pthread_mutex_t lock;
  offramp_group* group;
  offramp_request* forming;
  const int32_t* ranks;  // Their numbers in GASPI_GROUP_ALL.
  // The running collective, which outlasts a call that times out. It uses its own buffer, because the caller's may be
  // gone by then.
  struct {
    char* buffer;  // NULL if there is none.
    uint64_t arguments;
    offramp_request* request;   // NULL once the data has arrived.
    int32_t reduced;            // For allreduce_user: how many operands have been reduced into the first.
    gaspi_return_t own_result;  // For segment_create: the result of this rank's part.
  } call;
} ofg_channel;

// On success, the caller holds the channel until ofg_release_channel.
gaspi_return_t ofg_acquire_channel(gaspi_group_t group, ofg_kind kind, int64_t deadline, ofg_channel** channel);
// Ends the collective unless `result` says that it is still under way, and returns `result`.
gaspi_return_t ofg_release_channel(ofg_channel* channel, gaspi_return_t result);

// collectives.c. Starts an allgather, or goes on with it. On success, call.buffer has each rank's block, and a spare.
gaspi_return_t ofg_allgather(ofg_channel* channel, const void* own, size_t bytes, uint64_t arguments, int64_t deadline);

// May be repeated after GASPI_TIMEOUT.
gaspi_return_t ofg_make_group_all(int64_t deadline);
void ofg_forget_groups(void);
