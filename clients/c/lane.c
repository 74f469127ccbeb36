// The socket, and the framing of its messages. docs/grpc.md has the format.
#include <endian.h>
#include <errno.h>
#include <pb_decode.h>
#include <pb_encode.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "internal.h"

#define LANE_VERSION 1
#define PREFIX_BYTES 4
#define READ_BYTES (64 << 10)
// The largest request has an inline buffer, and two counts of up to 8 bytes for each rank.
#define OUTBOX_BYTES (SMALL_BUFFER_BYTES + 16 * MAX_RANKS + 8 * MAX_TEXT_BYTES)
// The kernel adds its timer slack to each, which is 50 us by default.
#define NAP_NS 50000
#define MAX_NAPS 10

static const uint8_t GREETING[] = {'O', 'F', 'R', 'L', LANE_VERSION, 0, 0, 0};

typedef union {
  struct cmsghdr header;
  char room[CMSG_SPACE(sizeof(int))];
} control;

static uint32_t word_at(const uint8_t* bytes) {
  uint32_t word;
  memcpy(&word, bytes, sizeof word);
  return le32toh(word);
}

// Reads meanwhile, because an agent stops reading from a client that is far behind.
static void wait_for_room(offramp_client* client) {
  struct pollfd watch = {client->lane.fd, POLLIN | POLLOUT, 0};
  if (poll(&watch, 1, HEARTBEAT_US / 1000) > 0) client->quiet_ticks = 0;
  client->bypassed = client->polling;
  ofr_receive(client);
  ofr_count_silence(client);
}

static void write_all(offramp_client* client, const uint8_t* bytes, size_t size, int descriptor) {
  while (size > 0 && !client->ended.code) {
    control passed = {.header = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){(void*)bytes, size}, .msg_iovlen = 1};
    if (descriptor >= 0) {
      memcpy(CMSG_DATA(&passed.header), &descriptor, sizeof descriptor);
      message.msg_control = &passed;
      message.msg_controllen = sizeof passed;
    }
    const ssize_t sent = sendmsg(client->lane.fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0) {
      bytes += sent;
      size -= sent;
      descriptor = -1;
    } else if (errno == EAGAIN || errno == EINTR) {
      wait_for_room(client);
    } else {
      const int error = errno;
      // The agent may have said why it hung up.
      ofr_receive(client);
      ofr_lose(client, error == EPIPE ? "it closed the connection" : strerror(error));
    }
  }
}

offramp_code ofr_open_lane(offramp_client* client) {
  lane* lane = &client->lane;
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  const size_t room = sizeof address.sun_path;
  if ((size_t)snprintf(address.sun_path, room, "%s.lane", client->socket) >= room) {
    return ofr_invalid("%s.lane is longer than the %zu bytes that a socket's path may have", client->socket, room - 1);
  }
  lane->inbox = malloc(lane->capacity = READ_BYTES);
  lane->outbox = malloc(OUTBOX_BYTES);
  if (!lane->inbox || !lane->outbox) return ofr_no_memory();
  // Only connect blocks, and only while a frozen agent's backlog is full.
  const struct timeval patience = {.tv_sec = SILENT_TICKS};
  int status = lane->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (status >= 0) {
    setsockopt(lane->fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    while ((status = connect(lane->fd, (struct sockaddr*)&address, sizeof address)) < 0 && errno == EINTR) continue;
  }
  if (status < 0) {
    const char* remedy = "Start `offramp agent`, set OFFRAMP_SOCKET, or try this program under `offramp lab --`";
    return ofr_fail(OFFRAMP_UNAVAILABLE, "cannot reach the agent at %s: %s. %s", client->socket, strerror(errno),
                    remedy);
  }
  write_all(client, GREETING, sizeof GREETING, -1);
  return OFFRAMP_OK;
}

void ofr_close_lane(lane* lane) {
  if (lane->fd >= 0) close(lane->fd);
  while (lane->descriptor_count > 0) close(ofr_claim_descriptor(lane));
  lane->fd = -1;
}

void ofr_send(offramp_client* client, const offramp_v1_SessionRequest* message, int descriptor) {
  uint8_t* outbox = client->lane.outbox;
  pb_ostream_t stream = pb_ostream_from_buffer(outbox + PREFIX_BYTES, OUTBOX_BYTES - PREFIX_BYTES);
  if (!pb_encode(&stream, offramp_v1_SessionRequest_fields, message)) {
    ofr_end(client, OFFRAMP_INTERNAL, "a request could not be encoded");
    return;
  }
  memcpy(outbox, &(uint32_t){htole32(stream.bytes_written)}, PREFIX_BYTES);
  write_all(client, outbox, PREFIX_BYTES + stream.bytes_written, descriptor);
}

// Sleeps until the agent has read what was sent. Were the caller to compute at once, an agent that shares its core
// might wait milliseconds for the next tick. A yield would not do, as it does not reach across cgroups.
void ofr_hand_over(int lane_fd) {
  for (int naps = 0, unread; naps < MAX_NAPS && ioctl(lane_fd, TIOCOUTQ, &unread) == 0 && unread > 0; naps++) {
    nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
  }
}

// Only Open's responses carry descriptors, so they are claimed in the order in which they came.
int ofr_claim_descriptor(lane* lane) {
  if (lane->descriptor_count == 0) return -1;
  const int first = lane->descriptors[0];
  memmove(lane->descriptors, lane->descriptors + 1, --lane->descriptor_count * sizeof(int));
  return first;
}

static void greet(offramp_client* client, const uint8_t* greeting) {
  client->lane.greeted = true;
  if (memcmp(greeting, GREETING, 4) != 0) {
    ofr_end(client, OFFRAMP_INVALID_ARGUMENT, "the other side does not speak Offramp's lane protocol");
  } else if (word_at(greeting + 4) != LANE_VERSION) {
    char message[128];
    snprintf(message, sizeof message,
             "the other side speaks lane version %u and this one %d; upgrade the older of client and agent",
             word_at(greeting + 4), LANE_VERSION);
    ofr_end(client, OFFRAMP_FAILED_PRECONDITION, message);
  }
}

static void decode(offramp_client* client, const uint8_t* bytes, size_t size) {
  offramp_v1_SessionResponse response = {0};
  pb_istream_t stream = pb_istream_from_buffer(bytes, size);
  if (!pb_decode_noinit(&stream, offramp_v1_SessionResponse_fields, &response)) {
    ofr_lose(client, "its response cannot be decoded");
    return;
  }
  ofr_dispatch(client, &response);
  if (response.which_body != offramp_v1_SessionResponse_result_tag) {
    pb_release(offramp_v1_SessionResponse_fields, &response);
  }
}

static size_t needed_bytes(const lane* lane, size_t start) {
  if (!lane->greeted) return sizeof GREETING;
  return PREFIX_BYTES + (lane->filled - start < PREFIX_BYTES ? 0 : (size_t)word_at(lane->inbox + start));
}

// Handles the whole messages, and moves what is left to the front of an inbox that is large enough for it.
static void deliver(offramp_client* client) {
  lane* lane = &client->lane;
  size_t start = 0, needed;
  for (; (needed = needed_bytes(lane, start)) <= lane->filled - start && !client->ended.code; start += needed) {
    if (lane->greeted)
      decode(client, lane->inbox + start + PREFIX_BYTES, needed - PREFIX_BYTES);
    else
      greet(client, lane->inbox + start);
  }
  memmove(lane->inbox, lane->inbox + start, lane->filled -= start);
  if (needed <= lane->capacity) return;
  uint8_t* larger = needed <= PREFIX_BYTES + MAX_MESSAGE_BYTES ? realloc(lane->inbox, needed) : NULL;
  if (larger) {
    lane->inbox = larger;
    lane->capacity = needed;
  } else {
    ofr_end(client, OFFRAMP_RESOURCE_EXHAUSTED, "a response of the agent is too large to hold");
  }
}

// Handles what has arrived, and never sleeps.
void ofr_receive(offramp_client* client) {
  lane* lane = &client->lane;
  for (bool more = true; more && !client->ended.code;) {
    control passed;
    struct iovec room = {lane->inbox + lane->filled, lane->capacity - lane->filled};
    struct msghdr message = {
        .msg_iov = &room, .msg_iovlen = 1, .msg_control = &passed, .msg_controllen = sizeof passed};
    const ssize_t received = recvmsg(lane->fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (received <= 0) {
      if (received == 0 || errno == ECONNRESET)
        ofr_lose(client, "it closed the connection");
      else if (errno != EAGAIN && errno != EINTR)
        ofr_lose(client, strerror(errno));
      return;
    }
    // The kernel drops a descriptor for which this process has no room.
    int descriptor = -1;
    if (CMSG_FIRSTHDR(&message)) memcpy(&descriptor, CMSG_DATA(&passed.header), sizeof descriptor);
    const bool came = descriptor >= 0 || (message.msg_flags & MSG_CTRUNC);
    if (came && lane->descriptor_count == MAX_WAITING_DESCRIPTORS) close(ofr_claim_descriptor(lane));
    if (came) lane->descriptors[lane->descriptor_count++] = descriptor;
    // A read stops short of what has arrived only at a descriptor, or when the inbox is full.
    more = came || (size_t)received == room.iov_len;
    lane->filled += received;
    client->quiet_ticks = 0;
    deliver(client);
  }
}
