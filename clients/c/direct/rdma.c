// The rank's side of the rdma link. It connects a queue pair for each of the DPU's threads, and registers memory. It
// posts no work, so the DPU is served even while this process computes or is stopped. The lane has its own protection
// domain. A key covers exactly one buffer, and allows only reading if that is an input.
// core/native/plane/transports/rdma/lane.cc has the DPU's side.
//
// This file opens the device itself. librdmacm keeps one context for the whole process, and a forked child inherits
// that context but cannot create queue pairs in it. Until it calls exec, a child's mappings of the device can keep a
// dead parent's pages pinned.
#include "transport.h"
#include "verbs.h"

#ifdef HAS_VERBS
#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <unistd.h>

// As in common/limits.ts.
#define MAX_STRIPES 64
#define RESOLVE_MS 2000
// A listener may mistake a reused queue pair number for a stale connection, and reject it. Each attempt has a new
// number.
#define MAX_ATTEMPTS 4
// The most that the protocol allows. The DPU's queue pair takes it from this side.
#define RETRIES 7

// As Connector::Hello in connector.h.
typedef struct {
  uint8_t secret[16];
  uint64_t attempt, received, flush_address;
  uint32_t flush_key, unused;
} hello;

typedef union {
  struct sockaddr any;
  struct sockaddr_in v4;
  struct sockaddr_in6 v6;
} address;

typedef struct {
  address listener;
  hello hello;
  struct rdma_cm_id* id;
  struct ibv_qp* qp;
} stripe;

typedef struct {
  int epoll;
  uint8_t traffic_class;
  address local, remote;
  struct rdma_event_channel* events;
  // These are created when the first route has been resolved.
  struct ibv_context* device;
  struct ibv_pd* pd;
  struct ibv_cq* cq;
  // The DPU reads this byte after its writes, to push them into memory.
  struct ibv_mr* flush;
  char flush_byte;
  size_t stripe_count, invited, connected;
  stripe stripes[MAX_STRIPES];
} rdma;

static offramp_code failed(const char* call) {
  return ofr_fail(OFFRAMP_UNAVAILABLE, "it cannot connect to its DPU by RDMA: %s: %s", call, strerror(errno));
}

static struct ibv_mr* register_memory(rdma* link, extent memory, unsigned access) {
  void* const start = (void*)memory.start;
  struct ibv_mr* const region = ofr_verbs.ibv_reg_mr_iova2(link->pd, start, memory.bytes, (uintptr_t)start, access);
  if (!region) return NULL;
  // After ibv_fork_init, which MPI libraries call, registering also hides whole pages from a forked child, with any
  // other data on them. This kernel copies pinned pages on fork, so unhide them. The zero length keeps ibv_dereg_mr
  // from unhiding them a second time.
  ofr_verbs.ibv_dofork_range(start, memory.bytes);
  region->length = 0;
  return region;
}

// Relaxed ordering is safe, since a call ends only after the flush.
static offramp_code pin_memory(void* state, extent memory, bool writes, void** handle, uint32_t* key) {
  const unsigned writing = writes ? IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE : 0;
  struct ibv_mr* const region =
      register_memory(state, memory, IBV_ACCESS_REMOTE_READ | IBV_ACCESS_RELAXED_ORDERING | writing);
  if (!region) {
    return ofr_fail(OFFRAMP_RESOURCE_EXHAUSTED,
                    "this process cannot pin %zu bytes for RDMA: %s; free some memory, and check `ulimit -l`",
                    memory.bytes, strerror(errno));
  }
  *handle = region;
  *key = region->rkey;
  return OFFRAMP_OK;
}

static void unpin_memory(void* handle) { ofr_verbs.ibv_dereg_mr(handle); }

static bool read_address(int socket, int (*ask)(int, struct sockaddr*, socklen_t*), address* read) {
  if (ask(socket, &read->any, &(socklen_t){sizeof *read}) < 0) return false;
  // A dual-stack socket reports an IPv4 address in IPv6 form, which the RDMA device would not recognise.
  if (read->any.sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&read->v6.sin6_addr)) {
    read->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {read->v6.sin6_addr.s6_addr32[3]}};
  }
  return true;
}

static address with_port(address ip, uint16_t port) {
  *(ip.any.sa_family == AF_INET ? &ip.v4.sin_port : &ip.v6.sin6_port) = htons(port);
  return ip;
}

static offramp_code open_link(const lane* lane, uint8_t traffic_class, void** state) {
  rdma* const link = *state = calloc(1, sizeof *link);
  if (!link) return ofr_no_memory();
  link->epoll = lane->epoll;
  link->traffic_class = traffic_class;
  if (!read_address(lane->fd, getsockname, &link->local) || !read_address(lane->fd, getpeername, &link->remote)) {
    return failed("reading its lane's addresses");
  }
  if (!(link->events = ofr_verbs.rdma_create_event_channel())) return failed("rdma_create_event_channel");
  struct epoll_event readable = {.events = EPOLLIN, .data.u32 = lane->number};
  const int fd = link->events->fd;
  if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0 || epoll_ctl(link->epoll, EPOLL_CTL_ADD, fd, &readable) < 0) {
    return failed("watching for its connections");
  }
  return OFFRAMP_OK;
}

static offramp_code dial(rdma* link, stripe* stripe) {
  if (stripe->id) ofr_verbs.rdma_destroy_id(stripe->id);
  stripe->id = NULL;
  stripe->hello.attempt++;
  if (ofr_verbs.rdma_create_id(link->events, &stripe->id, stripe, RDMA_PS_TCP)) return failed("rdma_create_id");
  // It has an effect only before the route is resolved.
  if (ofr_verbs.rdma_set_option(stripe->id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &link->traffic_class, 1)) {
    return failed("setting the traffic class");
  }
  address from = with_port(link->local, 0);
  if (!ofr_verbs.rdma_resolve_addr(stripe->id, &from.any, &stripe->listener.any, RESOLVE_MS)) return OFFRAMP_OK;
  if (errno != ENODEV && errno != EADDRNOTAVAIL) return failed("rdma_resolve_addr");
  return ofr_fail(OFFRAMP_UNAVAILABLE,
                  "no RDMA device that it may open has its agent's address; run it on the host's own network");
}

static offramp_code open_device(rdma* link, struct ibv_device* device) {
  if (!(link->device = ofr_verbs.ibv_open_device(device))) return failed("ibv_open_device");
  if (!(link->pd = ofr_verbs.ibv_alloc_pd(link->device))) return failed("ibv_alloc_pd");
  if (!(link->cq = ofr_verbs.ibv_create_cq(link->device, 1, NULL, NULL, 0))) return failed("ibv_create_cq");
  link->flush = register_memory(link, (extent){&link->flush_byte, 1}, IBV_ACCESS_REMOTE_READ);
  return link->flush ? OFFRAMP_OK : failed("ibv_reg_mr");
}

static offramp_code request_connection(rdma* link, stripe* stripe) {
  const offramp_code code = link->flush ? OFFRAMP_OK : open_device(link, stripe->id->verbs->device);
  if (code) return code;
  struct ibv_qp_init_attr queues = {
      .send_cq = link->cq, .recv_cq = link->cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
  // Create the new queue pair before destroying a rejected one, so that their numbers differ.
  struct ibv_qp* const made = ofr_verbs.ibv_create_qp(link->pd, &queues);
  if (!made) return failed("ibv_create_qp");
  if (stripe->qp) ofr_verbs.ibv_destroy_qp(stripe->qp);
  stripe->qp = made;
  stripe->hello.flush_address = (uintptr_t)&link->flush_byte;
  stripe->hello.flush_key = link->flush->rkey;
  struct rdma_conn_param params = {.private_data = &stripe->hello,
                                   .private_data_len = sizeof stripe->hello,
                                   .responder_resources = RDMA_MAX_RESP_RES,
                                   .retry_count = RETRIES,
                                   .qp_num = made->qp_num};
  return ofr_verbs.rdma_connect(stripe->id, &params) ? failed("rdma_connect") : OFFRAMP_OK;
}

static offramp_code establish(rdma* link, stripe* stripe) {
  for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
    struct ibv_qp_attr changes = {.qp_state = state};
    int mask;
    if (ofr_verbs.rdma_init_qp_attr(stripe->id, &changes, &mask)) return failed("rdma_init_qp_attr");
    if ((errno = ofr_verbs.ibv_modify_qp(stripe->qp, &changes, mask))) return failed("ibv_modify_qp");
  }
  if (ofr_verbs.rdma_establish(stripe->id)) return failed("rdma_establish");
  // Once all stripes are connected, the lane's socket reports the loss of the DPU.
  if (++link->connected == link->stripe_count) epoll_ctl(link->epoll, EPOLL_CTL_DEL, link->events->fd, NULL);
  return OFFRAMP_OK;
}

static offramp_code take_event(rdma* link, stripe* stripe, enum rdma_cm_event_type type) {
  switch (type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
      return ofr_verbs.rdma_resolve_route(stripe->id, RESOLVE_MS) ? failed("rdma_resolve_route") : OFFRAMP_OK;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
      return request_connection(link, stripe);
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
      return establish(link, stripe);
    // The DPU is closing the lane, and says why there.
    case RDMA_CM_EVENT_DISCONNECTED:
    case RDMA_CM_EVENT_TIMEWAIT_EXIT:
      return OFFRAMP_OK;
    default:
      if (type == RDMA_CM_EVENT_REJECTED && stripe->hello.attempt < MAX_ATTEMPTS) return dial(link, stripe);
      return ofr_fail(OFFRAMP_UNAVAILABLE, "it cannot connect to its DPU by RDMA: %s", ofr_verbs.rdma_event_str(type));
  }
}

static offramp_code take_events(rdma* link) {
  for (struct rdma_cm_event* event; !ofr_verbs.rdma_get_cm_event(link->events, &event);) {
    stripe* const subject = event->id->context;
    const enum rdma_cm_event_type type = event->event;
    // Destroying an id waits for its events to be acknowledged.
    ofr_verbs.rdma_ack_cm_event(event);
    const offramp_code code = take_event(link, subject, type);
    if (code) return code;
  }
  return errno == EAGAIN || errno == EINTR ? OFFRAMP_OK : failed("rdma_get_cm_event");
}

// Each stripe sends one invitation. Its offset is the number of stripes, and its key is a port.
static offramp_code take_record(rdma* link, const record* record) {
  const span text = record->payload;
  if (record->kind == RECORD_CLOSE_REASON) {
    return ofr_fail(OFFRAMP_UNAVAILABLE, "its DPU says: %.*s", (int)text.size, (const char*)text.data);
  }
  if (link->invited == 0 && record->offset <= MAX_STRIPES) link->stripe_count = record->offset;
  if (record->kind != RECORD_INVITATION || link->invited == link->stripe_count ||
      text.size != sizeof link->stripes->hello.secret) {
    return ofr_fail(OFFRAMP_INTERNAL, "the DPU broke the protocol");
  }
  stripe* const invited = &link->stripes[link->invited++];
  invited->listener = with_port(link->remote, record->key);
  memcpy(invited->hello.secret, text.data, text.size);
  return dial(link, invited);
}

static offramp_code advance(void* state, const record* record) {
  rdma* const link = state;
  const offramp_code code = record ? take_record(link, record) : take_events(link);
  if (code) return code;
  return link->connected > 0 && link->connected == link->stripe_count ? OFFRAMP_OK : OFFRAMP_PENDING;
}

static void destroy(rdma* link) {
  if (link->events) epoll_ctl(link->epoll, EPOLL_CTL_DEL, link->events->fd, NULL);
  for (stripe* each = link->stripes; each < link->stripes + link->invited; each++) {
    if (each->qp) ofr_verbs.ibv_destroy_qp(each->qp);
    if (each->id) ofr_verbs.rdma_destroy_id(each->id);
  }
  if (link->flush) ofr_verbs.ibv_dereg_mr(link->flush);
  if (link->cq) ofr_verbs.ibv_destroy_cq(link->cq);
  if (link->pd) ofr_verbs.ibv_dealloc_pd(link->pd);
  if (link->device) ofr_verbs.ibv_close_device(link->device);
}

static void close_link(void* state, bool forked) {
  rdma* const link = state;
  if (!forked) {
    destroy(link);
  } else if (link->device) {
    close(link->device->cmd_fd);
    close(link->device->async_fd);
  }
  // This only closes a descriptor. A child that kept it open would hide its parent's death from the DPU.
  if (link->events) ofr_verbs.rdma_destroy_event_channel(link->events);
  free(link);
}

const transport ofr_rdma = {.link = "rdma",
                            .check = ofr_check_verbs,
                            .open = open_link,
                            .advance = advance,
                            .pin = pin_memory,
                            .unpin = unpin_memory,
                            .close = close_link};

#else

// Without rdma-core's headers, `check` always fails.
const transport ofr_rdma = {.link = "rdma", .check = ofr_check_verbs};

#endif
