#include "wait.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "request.h"
#include "session.h"

#define MAX_EVENTS 16

static struct timespec timespec_of(int64_t us) { return (struct timespec){us / 1000000, us % 1000000 * 1000}; }

static void catch_up(offramp_client* client) {
  struct epoll_event events[MAX_EVENTS];
  ofr_handle(client, events, epoll_wait(client->epoll, events, MAX_EVENTS, 0));
}

static void sleep_on_lanes(offramp_client* client, int64_t sleep_us) {
  struct epoll_event events[MAX_EVENTS];
  const struct timespec timeout = timespec_of(sleep_us);
  client->polling = true;
  unlock(client);
  // epoll counts only whole milliseconds.
  if (sleep_us > 0 && sleep_us < 1000) ppoll(&(struct pollfd){client->epoll, POLLIN, 0}, 1, &timeout, NULL);
  const int count = epoll_wait(client->epoll, events, MAX_EVENTS, sleep_us > 0 ? sleep_us / 1000 : 0);
  lock(client);
  client->polling = false;
  ofr_handle(client, events, count);
  // Another waiter may have to take over.
  pthread_cond_broadcast(&client->progressed);
}

bool ofr_sleep_until(offramp_client* client, bool (*done)(const void*), const void* context, int64_t timeout_us) {
  if (done(context)) return true;
  if (timeout_us == 0) {
    if (!client->polling) catch_up(client);
    return done(context);
  }
  int64_t now_us = ofr_now_us();
  const int64_t deadline_us = timeout_us < 0 || timeout_us > INT64_MAX - now_us ? INT64_MAX : now_us + timeout_us;
  do {
    if (!client->polling) {
      sleep_on_lanes(client, (deadline_us < client->next_tick_us ? deadline_us : client->next_tick_us) - now_us);
    } else {
      const struct timespec until =
          timespec_of(deadline_us - now_us < HEARTBEAT_US ? deadline_us : now_us + HEARTBEAT_US);
      pthread_cond_timedwait(&client->progressed, &client->lock, &until);
    }
    if (done(context)) return true;
  } while ((now_us = ofr_now_us()) < deadline_us);
  return false;
}

static bool is_answered(const void* request) { return !((const offramp_request*)request)->pending; }

void ofr_sleep_for(offramp_request* request) {
  ofr_sleep_until(request->client, is_answered, request, OFFRAMP_FOREVER);
}

offramp_code ofr_exchange(offramp_request* request, offramp_v1_SessionRequest* message) {
  ofr_ask(request, NULL, message);
  ofr_sleep_for(request);
  return ofr_report(&request->failure);
}

static bool is_flushed(const void* client) { return ofr_is_flushed(client); }

void ofr_flush_and_unlock(offramp_client* client) {
  if (client->embedder)
    client->embedder->flush(client);
  else
    ofr_sleep_until(client, is_flushed, client, OFFRAMP_FOREVER);
  unlock(client);
}

offramp_code offramp_wait(offramp_request* request, int64_t timeout_us, offramp_result* result) {
  if (!request || !request->client) return ofr_invalid("there is no such request, or it has already been waited for");
  offramp_client* client = request->client;
  offramp_code code = OFFRAMP_PENDING;
  lock(client);
  if (ofr_sleep_until(client, is_answered, request, timeout_us)) {
    if (request->finish) request->finish(request);
    code = ofr_report(&request->failure);
    if (result) *result = request->result;
    ofr_free_request(request);
  }
  unlock(client);
  return code;
}

offramp_code offramp_test(offramp_request* request, offramp_result* result) { return offramp_wait(request, 0, result); }

typedef struct {
  offramp_request* const* requests;
  size_t count;
} request_list;

static ptrdiff_t first_answered(const request_list* list) {
  for (size_t at = 0; at < list->count; at++) {
    if (list->requests[at] && !list->requests[at]->pending) return at;
  }
  return -1;
}

static bool is_any_answered(const void* list) { return first_answered(list) >= 0; }

ptrdiff_t offramp_wait_any(offramp_request* const* requests, size_t count, int64_t timeout_us) {
  size_t first = 0;
  while (first < count && !requests[first]) first++;
  if (first == count) return -1;
  offramp_client* client = requests[first]->client;
  const request_list list = {requests, count};
  lock(client);
  const ptrdiff_t found = ofr_sleep_until(client, is_any_answered, &list, timeout_us) ? first_answered(&list) : -1;
  unlock(client);
  return found;
}

void offramp_cancel(offramp_request* request) {
  offramp_client* client = request ? request->client : NULL;
  if (!client) return;
  lock(client);
  if (request->pending && !request->parked) {
    ofr_tell(client, request->channel, MESSAGE(cancel, .request = request->id), -1);
  }
  ofr_flush_and_unlock(client);
}

// The descriptor watches an eventfd as well as the lanes. Another thread, or a test of another request, may read a
// response and leave the lanes empty.
static void make_descriptor(offramp_client* client) {
  const int epoll = epoll_create1(EPOLL_CLOEXEC), event = eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK);
  struct epoll_event readable = {.events = EPOLLIN};
  if (epoll_ctl(epoll, EPOLL_CTL_ADD, event, &readable) == 0 &&
      (client->ended.code || epoll_ctl(epoll, EPOLL_CTL_ADD, client->epoll, &readable) == 0)) {
    client->descriptor = epoll;
    client->event = event;
  } else {
    close(epoll);
    close(event);
  }
}

int offramp_descriptor(offramp_client* client) {
  lock(client);
  if (client->descriptor < 0) make_descriptor(client);
  const int descriptor = client->descriptor;
  unlock(client);
  return descriptor;
}

void offramp_progress(offramp_client* client) {
  lock(client);
  if (client->polling) {
    // Wait briefly for the polling thread, or the caller would spin on a readable socket.
    const struct timespec until = timespec_of(ofr_now_us() + 1000);
    struct pollfd watch = {client->epoll, POLLIN, 0};
    if (poll(&watch, 1, 0) > 0) pthread_cond_timedwait(&client->progressed, &client->lock, &until);
  } else {
    catch_up(client);
  }
  if (client->event >= 0) eventfd_read(client->event, &(eventfd_t){0});
  unlock(client);
}
