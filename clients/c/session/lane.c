#include "lane.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <pb_encode.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

// Either header ends with the payload's length.
#define LENGTH_BYTES 4
#define DIRECT_HEADER_BYTES 16
#define READ_BYTES (64 << 10)
// The largest request has an inline buffer, and two counts of up to 8 bytes for each rank.
#define OUTBOX_BYTES (SMALL_BUFFER_BYTES + 16 * MAX_RANKS + 8 * MAX_TEXT_BYTES)

static const uint8_t GREETING[] = {'O', 'F', 'R', 'L', LANE_VERSION, 0, 0, 0};

struct unsent {
  unsent* next;
  int descriptor;
  size_t size, sent;
  uint8_t bytes[];
};

typedef union {
  struct cmsghdr header;
  char room[CMSG_SPACE(sizeof(int))];
} control;

static size_t header_bytes(const lane* lane) { return lane->number ? DIRECT_HEADER_BYTES : LENGTH_BYTES; }

static uint32_t word_at(const uint8_t* bytes) {
  uint32_t word;
  memcpy(&word, bytes, sizeof word);
  return le32toh(word);
}

static int watch(const lane* lane, int operation) {
  struct epoll_event wanted = {.events = lane->oldest ? EPOLLIN | EPOLLOUT : EPOLLIN, .data.u32 = lane->number};
  return epoll_ctl(lane->epoll, operation, lane->fd, &wanted);
}

void ofr_break_lane(lane* lane, offramp_code code, const char* message) {
  if (lane->broken.code) return;
  ofr_set_failure(&lane->broken, code, message);
  shutdown(lane->fd, SHUT_RDWR);
}

// Returns how many bytes the socket took. If the peer has closed, the bytes are dropped. The reader reports the close,
// after any last message that gives the reason.
static size_t write_some(lane* lane, const uint8_t* bytes, size_t size, int descriptor) {
  control passed = {.header = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
  struct msghdr message = {.msg_iov = &(struct iovec){(void*)bytes, size}, .msg_iovlen = 1};
  if (descriptor >= 0) {
    memcpy(CMSG_DATA(&passed.header), &descriptor, sizeof descriptor);
    message.msg_control = &passed;
    message.msg_controllen = sizeof passed;
  }
  const ssize_t sent = sendmsg(lane->fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent >= 0) return sent;
  if (errno == EAGAIN || errno == EINTR) return 0;
  if (errno != EPIPE && errno != ECONNRESET) ofr_break_lane(lane, OFFRAMP_UNAVAILABLE, strerror(errno));
  return size;
}

static void write_all(lane* lane, const uint8_t* bytes, size_t size, int descriptor) {
  const size_t sent = lane->oldest ? 0 : write_some(lane, bytes, size, descriptor);
  if (sent == size) return;
  const bool passes = descriptor >= 0 && sent == 0;
  unsent* rest = malloc(sizeof *rest + size - sent);
  if (!rest || (descriptor = passes ? fcntl(descriptor, F_DUPFD_CLOEXEC, 0) : -1, passes && descriptor < 0)) {
    ofr_break_lane(lane, OFFRAMP_RESOURCE_EXHAUSTED, "this process is out of memory or descriptors");
    free(rest);
    return;
  }
  *rest = (unsent){.descriptor = descriptor, .size = size - sent};
  memcpy(rest->bytes, bytes + sent, rest->size);
  *(lane->oldest ? &lane->newest->next : &lane->oldest) = rest;
  lane->newest = rest;
  if (lane->oldest == rest) watch(lane, EPOLL_CTL_MOD);
}

static void drop_oldest(lane* lane) {
  unsent* oldest = lane->oldest;
  lane->oldest = oldest->next;
  if (oldest->descriptor >= 0) close(oldest->descriptor);
  free(oldest);
}

void ofr_flush(lane* lane) {
  if (!lane->oldest) return;
  for (unsent* next; (next = lane->oldest); drop_oldest(lane)) {
    const int descriptor = next->sent ? -1 : next->descriptor;
    next->sent += write_some(lane, next->bytes + next->sent, next->size - next->sent, descriptor);
    if (next->sent < next->size) return;
  }
  watch(lane, EPOLL_CTL_MOD);
}

void ofr_send(lane* lane, const offramp_v1_SessionRequest* message, int descriptor) {
  const size_t header = header_bytes(lane);
  pb_ostream_t stream = pb_ostream_from_buffer(lane->outbox + header, OUTBOX_BYTES - header);
  if (!pb_encode(&stream, offramp_v1_SessionRequest_fields, message)) {
    ofr_break_lane(lane, OFFRAMP_INTERNAL, "a request could not be encoded");
    return;
  }
  memset(lane->outbox, 0, header);
  lane->outbox[0] = RECORD_FRAME;
  memcpy(lane->outbox + header - LENGTH_BYTES, &(uint32_t){htole32(stream.bytes_written)}, LENGTH_BYTES);
  write_all(lane, lane->outbox, header + stream.bytes_written, descriptor);
}

void ofr_send_encoded(lane* lane, uint32_t id, span encoded) {
  pb_ostream_t stream = pb_ostream_from_buffer(lane->outbox + LENGTH_BYTES, OUTBOX_BYTES - LENGTH_BYTES);
  pb_encode_tag(&stream, PB_WT_VARINT, offramp_v1_SessionRequest_id_tag);
  pb_encode_varint(&stream, id);
  memcpy(lane->outbox, &(uint32_t){htole32(stream.bytes_written + encoded.size)}, LENGTH_BYTES);
  const bool fits = pb_write(&stream, encoded.data, encoded.size);
  write_all(lane, lane->outbox, LENGTH_BYTES + stream.bytes_written, -1);
  if (!fits) write_all(lane, encoded.data, encoded.size, -1);
}

offramp_code ofr_adopt_lane(lane* made, int epoll, uint32_t number, int fd) {
  *made = (lane){.fd = fd, .epoll = epoll, .number = number, .greeted = number != 0, .capacity = READ_BYTES};
  if (!(made->inbox = malloc(READ_BYTES)) || !(made->outbox = malloc(OUTBOX_BYTES))) return ofr_no_memory();
  if (watch(made, EPOLL_CTL_ADD) < 0) {
    return ofr_fail(OFFRAMP_RESOURCE_EXHAUSTED, "this process has too many open files; raise `ulimit -n`");
  }
  // The DPU opened this connection, and sends nothing until it has received a first record.
  if (number) write_all(made, (uint8_t[DIRECT_HEADER_BYTES]){0}, DIRECT_HEADER_BYTES, -1);
  return OFFRAMP_OK;
}

offramp_code ofr_dial_lane(lane* lane, int epoll, const char* path, bool may_block) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  const size_t room = sizeof address.sun_path;
  if ((size_t)snprintf(address.sun_path, room, "%s.lane", path) >= room) {
    return ofr_invalid("%s.lane is longer than the %zu bytes that a socket's path may have", path, room - 1);
  }
  const int type = SOCK_STREAM | SOCK_CLOEXEC | (may_block ? 0 : SOCK_NONBLOCK);
  const offramp_code code = ofr_adopt_lane(lane, epoll, 0, socket(AF_UNIX, type, 0));
  if (code) return code;
  // Only connect blocks, and only while a frozen agent's backlog is full.
  const struct timeval timeout = {.tv_sec = DEFAULT_SILENCE_SECONDS};
  setsockopt(lane->fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
  while (connect(lane->fd, (struct sockaddr*)&address, sizeof address) < 0) {
    if (errno == EINTR) continue;
    const char* remedy = "Start `offramp agent`, set OFFRAMP_SOCKET, or try this program under `offramp lab --`";
    return ofr_fail(OFFRAMP_UNAVAILABLE, "cannot reach the agent at %s: %s. %s", path, strerror(errno), remedy);
  }
  write_all(lane, GREETING, sizeof GREETING, -1);
  return OFFRAMP_OK;
}

void ofr_hang_up(lane* lane) {
  epoll_ctl(lane->epoll, EPOLL_CTL_DEL, lane->fd, NULL);
  shutdown(lane->fd, SHUT_RDWR);
}

void ofr_close_lane(lane* closed) {
  if (closed->fd >= 0) close(closed->fd);
  while (closed->descriptor_count > 0) close(ofr_take_descriptor(closed));
  while (closed->oldest) drop_oldest(closed);
  ofr_clear_failure(&closed->broken);
  free(closed->inbox);
  free(closed->outbox);
  *closed = (lane){.fd = -1, .epoll = -1};
}

int ofr_take_descriptor(lane* lane) {
  if (lane->descriptor_count == 0) return -1;
  const int first = lane->descriptors[0];
  memmove(lane->descriptors, lane->descriptors + 1, --lane->descriptor_count * sizeof(int));
  return first;
}

bool ofr_receive(lane* lane) {
  if (lane->broken.code) return false;
  control passed;
  struct iovec room = {lane->inbox + lane->filled, lane->capacity - lane->filled};
  struct msghdr message = {.msg_iov = &room, .msg_iovlen = 1, .msg_control = &passed, .msg_controllen = sizeof passed};
  const ssize_t received = recvmsg(lane->fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (received <= 0) {
    if (received == 0 || errno == ECONNRESET)
      ofr_break_lane(lane, OFFRAMP_UNAVAILABLE, "it closed the connection");
    else if (errno != EAGAIN && errno != EINTR)
      ofr_break_lane(lane, OFFRAMP_UNAVAILABLE, strerror(errno));
    return false;
  }
  // The kernel drops a descriptor for which this process has no room.
  int descriptor = -1;
  if (CMSG_FIRSTHDR(&message)) memcpy(&descriptor, CMSG_DATA(&passed.header), sizeof descriptor);
  const bool came = descriptor >= 0 || (message.msg_flags & MSG_CTRUNC);
  if (came && lane->descriptor_count == MAX_WAITING_DESCRIPTORS) close(ofr_take_descriptor(lane));
  if (came) lane->descriptors[lane->descriptor_count++] = descriptor;
  lane->filled += received;
  // A read stops short of what has arrived only at a descriptor, or when the inbox is full.
  return came || (size_t)received == room.iov_len;
}

static void take_greeting(lane* lane) {
  const uint32_t version = word_at(lane->inbox + 4);
  lane->greeted = true;
  lane->start = sizeof GREETING;
  if (memcmp(lane->inbox, GREETING, 4) != 0) {
    ofr_break_lane(lane, OFFRAMP_INVALID_ARGUMENT, "the other side does not speak Offramp's lane protocol");
  } else if (version != LANE_VERSION) {
    char message[128];
    snprintf(message, sizeof message,
             "the other side speaks lane version %u and this one %d; upgrade the older of client and agent", version,
             LANE_VERSION);
    ofr_break_lane(lane, OFFRAMP_FAILED_PRECONDITION, message);
  }
}

// Moves the unfinished record to the front of an inbox that is large enough for it.
static void make_room(lane* lane, size_t needed) {
  memmove(lane->inbox, lane->inbox + lane->start, lane->filled -= lane->start);
  lane->start = 0;
  if (needed <= lane->capacity) return;
  uint8_t* larger = needed <= header_bytes(lane) + MAX_MESSAGE_BYTES ? realloc(lane->inbox, needed) : NULL;
  if (larger) {
    lane->inbox = larger;
    lane->capacity = needed;
  } else {
    ofr_break_lane(lane, OFFRAMP_RESOURCE_EXHAUSTED, "a response of the agent is too large to hold");
  }
}

bool ofr_next_record(lane* lane, record* next) {
  if (!lane->greeted && lane->filled >= sizeof GREETING) take_greeting(lane);
  if (!lane->greeted || lane->broken.code) return false;
  const uint8_t* const at = lane->inbox + lane->start;
  const size_t header = header_bytes(lane), arrived = lane->filled - lane->start;
  const size_t length = arrived < header ? 0 : word_at(at + header - LENGTH_BYTES);
  if (arrived < header + length) {
    make_room(lane, header + length);
    return false;
  }
  lane->start += header + length;
  *next = (record){.kind = RECORD_FRAME, .payload = {at + header, length}};
  if (!lane->number) return true;
  next->kind = at[0];
  next->offset = word_at(at) >> 16 | (uint64_t)word_at(at + 4) << 16;
  next->key = word_at(at + 8);
  return true;
}
