#include "channel.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

static const transport* const TRANSPORTS[] = {&ofr_rdma, &ofr_dma};

static const transport* transport_for(const char* link) {
  for (size_t at = 0; at < sizeof TRANSPORTS / sizeof *TRANSPORTS; at++) {
    if (strcmp(TRANSPORTS[at]->link, link) == 0) return TRANSPORTS[at];
  }
  return NULL;
}

bool ofr_is_direct_link(const char* link) { return transport_for(link) != NULL; }

offramp_code ofr_check_link(const char* link) {
  const char* setting = getenv("OFFRAMP_DIRECT");
  if (setting && strcmp(setting, "0") == 0) return ofr_fail(OFFRAMP_UNAVAILABLE, "OFFRAMP_DIRECT is 0");
  const transport* found = transport_for(link);
  return found ? found->check() : ofr_fail(OFFRAMP_UNAVAILABLE, "its libofframp has no %s link; upgrade it", link);
}

// A lane is silent while a call runs, so only TCP keepalives can detect a lost connection.
static void prepare_socket(int fd) {
  const int on = 1, seconds = 10;
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof seconds);
  setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &seconds, sizeof seconds);
}

channel* ofr_open_channel(const char* link, int epoll, const offramp_v1_Admitted* admitted, int fd) {
  channel* made = calloc(1, sizeof *made);
  if (!made) {
    close(fd);
    ofr_no_memory();
    return NULL;
  }
  prepare_socket(fd);
  made->transport = transport_for(link);
  if (!ofr_adopt_lane(&made->lane, epoll, admitted->lane, fd) && !ofr_check_link(link) &&
      !made->transport->open(&made->lane, admitted->traffic_class, &made->state)) {
    return made;
  }
  ofr_close_channel(made, false);
  return NULL;
}

void ofr_close_channel(channel* channel, bool forked) {
  // Hang up first, so that the DPU attributes the transfers that then fail to this rank's leaving.
  if (!forked) ofr_hang_up(&channel->lane);
  while (channel->pins) {
    if (forked) channel->pins->handle = NULL;
    ofr_unpin(channel->pins);
  }
  if (channel->state) channel->transport->close(channel->state, forked);
  ofr_close_lane(&channel->lane);
  free(channel);
}

offramp_code ofr_pin(channel* channel, extent memory, bool writes, pin* made) {
  *made = (pin){0};
  if (!channel->transport->pin) return OFFRAMP_OK;
  const offramp_code code = channel->transport->pin(channel->state, memory, writes, &made->handle, &made->key);
  if (code) return code;
  made->channel = channel;
  if ((made->next = channel->pins)) made->next->link = &made->next;
  *(made->link = &channel->pins) = made;
  return OFFRAMP_OK;
}

void ofr_unpin(pin* pinned) {
  if (!pinned->channel) return;
  if (pinned->handle) pinned->channel->transport->unpin(pinned->handle);
  if ((*pinned->link = pinned->next)) pinned->next->link = pinned->link;
  *pinned = (pin){0};
}
