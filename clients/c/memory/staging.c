#include "staging.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../session/request.h"

#define MAX_IDLE_BYTES ((size_t)1 << 30)
// A buffer that has grown is likely to grow again. The headroom counts against the user's limit, so it is bounded.
#define MAX_HEADROOM_BYTES ((size_t)64 << 20)

void ofr_unshare(offramp_client* client, segment* segment) {
  if (segment->id) ofr_tell(client, NULL, MESSAGE(free, .segment = segment->id), -1);
  segment->id = 0;
}

static segment* take_idle(offramp_client* client, size_t at) {
  segment* taken = client->idle[at];
  memmove(client->idle + at, client->idle + at + 1, (--client->idle_count - at) * sizeof taken);
  client->idle_bytes -= taken->bytes;
  return taken;
}

static void discard(offramp_client* client, segment* segment) {
  ofr_unshare(client, segment);
  ofr_unmap(segment);
}

void ofr_drop_idle(offramp_client* client) {
  while (client->idle_count > 0) discard(client, take_idle(client, 0));
}

// The client makes these itself, so that the call need not wait for the agent's answer.
static segment* make_shared(offramp_client* client, size_t bytes) {
  const int fd = memfd_create("offramp", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  segment* made = NULL;
  if (fd < 0 || ftruncate(fd, bytes) < 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0) {
    ofr_fail(OFFRAMP_RESOURCE_EXHAUSTED, "cannot stage %zu bytes: %s", bytes, strerror(errno));
  } else if ((made = ofr_map_shared(++client->last_number, fd, bytes))) {
    ofr_tell(client, NULL, MESSAGE(share, .segment = made->id), fd);
  }
  if (fd >= 0) close(fd);
  return made;
}

// Takes the smallest idle segment that fits. If none fits, a new segment replaces the largest, so the client never
// keeps more segments than it has used at once.
segment* ofr_take_staging(offramp_client* client, size_t bytes, bool shared) {
  const size_t none = client->idle_count;
  size_t fitting = none, outgrown = none;
  for (size_t at = 0; at < none; at++) {
    const size_t size = client->idle[at]->bytes;
    if (shared != (client->idle[at]->id != 0)) continue;
    if (size >= bytes && (fitting == none || size <= client->idle[fitting]->bytes)) fitting = at;
    if (size < bytes && (outgrown == none || size > client->idle[outgrown]->bytes)) outgrown = at;
  }
  if (fitting != none) return take_idle(client, fitting);
  if (outgrown != none) {
    const size_t old = client->idle[outgrown]->bytes;
    const size_t roomy = old + (old / 4 < MAX_HEADROOM_BYTES ? old / 4 : MAX_HEADROOM_BYTES);
    if (bytes < roomy) bytes = roomy;
    discard(client, take_idle(client, outgrown));
  }
  return shared ? make_shared(client, bytes) : ofr_map_private(bytes);
}

void ofr_return_staging(offramp_client* client, segment* staging, bool failed) {
  // The call may have failed because the user's memory limit was reached, and idle segments count against that limit.
  if (failed) ofr_drop_idle(client);
  if (failed || client->ended.code) {
    discard(client, staging);
    return;
  }
  // Evict the oldest segments to make room. The newest is kept whatever its size.
  while (client->idle_count == MAX_IDLE_SEGMENTS ||
         (client->idle_count > 0 && client->idle_bytes + staging->bytes > MAX_IDLE_BYTES)) {
    discard(client, take_idle(client, 0));
  }
  client->idle[client->idle_count++] = staging;
  client->idle_bytes += staging->bytes;
}
