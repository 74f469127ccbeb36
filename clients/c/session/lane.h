// A lane is a socket that carries framed messages. Nothing here sleeps or interprets a message.
//
// docs/clients/grpc.md has the format of the lane to the host's agent. A direct lane has the same messages, in the
// records of core/native/plane/transports/wire.h.
#pragma once

#include "../errors.h"

#define MAX_WAITING_DESCRIPTORS 4

// As Kind in wire.h. The lane to the agent has only messages.
enum { RECORD_FRAME = 1, RECORD_INVITATION = 8, RECORD_CLOSE_REASON = 9, RECORD_GATE = 12 };

typedef struct {
  uint8_t kind;
  uint64_t offset;
  uint32_t key;
  span payload;
} record;

typedef struct unsent unsent;

typedef struct {
  int fd, epoll;
  // Identifies the lane in epoll events. The lane to the agent is 0.
  uint32_t number;
  bool greeted;
  // The error that broke the lane, if any. OFFRAMP_UNAVAILABLE means that the peer is lost.
  failure broken;
  uint8_t *inbox, *outbox;
  size_t start, filled, capacity;
  // What the socket has not yet taken.
  unsent *oldest, *newest;
  int descriptors[MAX_WAITING_DESCRIPTORS];
  size_t descriptor_count;
} lane;

// Both add the socket to `epoll`. The lane must be closed even if they fail.
offramp_code ofr_dial_lane(lane* lane, int epoll, const char* socket, bool may_block);
offramp_code ofr_adopt_lane(lane* lane, int epoll, uint32_t number, int fd);
// Shuts the socket down. A close alone would not reach the peer while another process holds the socket.
void ofr_hang_up(lane* lane);
void ofr_close_lane(lane* lane);
// Whoever reads the lane next finds it broken.
void ofr_break_lane(lane* lane, offramp_code code, const char* message);

// Bytes that the socket does not take at once are queued for ofr_flush. The caller keeps `descriptor`, which may be -1.
void ofr_send(lane* lane, const offramp_v1_SessionRequest* message, int descriptor);
// Sends the agent a request that is already encoded, except for its id.
void ofr_send_encoded(lane* lane, uint32_t id, span encoded);
void ofr_flush(lane* lane);

// Reads once, and returns whether more may be waiting. Drain the inbox with ofr_next_record before reading again.
bool ofr_receive(lane* lane);
// Returns false if no whole record is left. The payload is valid until the next call.
bool ofr_next_record(lane* lane, record* next);
// Takes the oldest received descriptor. Returns -1 if this process had too many open files to receive it.
int ofr_take_descriptor(lane* lane);
