// How a buffer reaches the agent: by reference if it is shared, inline if it is small, and else through a staging
// segment. Those are kept for the next call, as faulting in new pages costs more than the copy.
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "internal.h"

#define MAX_IDLE_BYTES ((size_t)1 << 30)

static segment* take_idle(offramp_client* client, size_t at) {
  segment* taken = client->idle[at];
  memmove(client->idle + at, client->idle + at + 1, (--client->idle_count - at) * sizeof taken);
  client->idle_bytes -= taken->bytes;
  return taken;
}

static void discard(offramp_client* client, segment* segment) {
  ofr_give_back(client, segment);
  ofr_unmap(segment);
}

void ofr_drop_idle(offramp_client* client) {
  while (client->idle_count > 0) discard(client, take_idle(client, 0));
}

// The one that served this buffer before, so that its call repeats exactly; else the warmest that fits.
static segment* reuse(offramp_client* client, const carrier* carrier) {
  const size_t none = client->idle_count;
  size_t best = none;
  for (size_t at = 0; at < none; at++) {
    const segment* idle = client->idle[at];
    if (idle->bytes < carrier->bytes || idle->bytes / 2 > carrier->bytes) continue;
    best = at;
    if (idle->origin == carrier->memory) break;
  }
  return best == none ? NULL : take_idle(client, best);
}

// The client makes these itself, so that the call need not wait for the agent's answer.
static segment* make(offramp_client* client, size_t bytes) {
  const int fd = memfd_create("offramp", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  segment* made = NULL;
  if (fd < 0 || ftruncate(fd, bytes) < 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0) {
    ofr_fail(OFFRAMP_RESOURCE_EXHAUSTED, "cannot stage %zu bytes: %s", bytes, strerror(errno));
  } else if ((made = ofr_map(++client->last_number, fd, bytes))) {
    made->staging = true;
    ofr_tell(client, MESSAGE(share, .segment = made->id), fd);
  }
  if (fd >= 0) close(fd);
  return made;
}

offramp_code ofr_carry(offramp_client* client, carrier* carrier) {
  if (carrier->bytes == 0) return OFFRAMP_OK;
  segment* found = ofr_find_shared(client, carrier->memory, carrier->bytes);
  if (found) {
    carrier->offset = carrier->memory - found->address;
  } else {
    if (carrier->bytes <= SMALL_BUFFER_BYTES) return OFFRAMP_OK;
    if (!(found = reuse(client, carrier)) && !(found = make(client, carrier->bytes))) return OFFRAMP_RESOURCE_EXHAUSTED;
    found->origin = carrier->memory;
  }
  found->users++;
  carrier->segment = found;
  return OFFRAMP_OK;
}

void ofr_release(offramp_client* client, carrier* carrier, bool failed) {
  segment* used = carrier->segment;
  if (!used) return;
  carrier->segment = NULL;
  used->users--;
  if (!used->staging) {
    if (used->fenced && used->users == 0) ofr_give_back(client, used);
    return;
  }
  // After a failure, the agent may have refused the segment itself, and the idle ones may be why.
  if (failed) ofr_drop_idle(client);
  if (failed || client->ended.code) {
    discard(client, used);
    return;
  }
  // The last is kept whatever its size.
  while (client->idle_count == MAX_IDLE_SEGMENTS ||
         (client->idle_count > 0 && client->idle_bytes + used->bytes > MAX_IDLE_BYTES)) {
    discard(client, take_idle(client, 0));
  }
  client->idle[client->idle_count++] = used;
  client->idle_bytes += used->bytes;
}
