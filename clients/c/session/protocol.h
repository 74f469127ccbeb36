// The messages and limits that the library shares with the agents.
#pragma once

#include <stdlib.h>
#include <string.h>

#include "../offramp.h"
#include "offramp/v1/collectives.pb.h"

// As in common/limits.ts, common/grpc/heartbeat.ts and common/versions.ts.
#define MAX_RANKS 4096
#define MAX_MESSAGE_BYTES (33 << 20)
#define SMALL_BUFFER_BYTES (32 << 10)
#define MAX_TEXT_BYTES 1024
#define MAX_NUMBER ((UINT64_C(1) << 53) - 1)
#define HEARTBEAT_US 1000000
#define DEFAULT_SILENCE_SECONDS 30
#define LANE_VERSION 1
#define DIRECT_VERSION 1

#define MESSAGE(kind, ...) \
  (&(offramp_v1_SessionRequest){.which_body = offramp_v1_SessionRequest_##kind##_tag, .body.kind = {__VA_ARGS__}})

static inline bool is_point_to_point(int collective) {
  return collective == OFFRAMP_SEND || collective == OFFRAMP_RECEIVE;
}
