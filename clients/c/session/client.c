#include "client.h"

#include <unistd.h>

#include "../collectives/call.h"
#include "../groups/group.h"
#include "../groups/members.h"
#include "../memory/staging.h"
#include "request.h"
#include "session.h"
#include "wait.h"

#define DEFAULT_SOCKET "/run/offramp/agent.sock"

static pthread_mutex_t clients_lock = PTHREAD_MUTEX_INITIALIZER;
static offramp_client* clients;

static void init_condition(offramp_client* client) {
  pthread_condattr_t monotonic;
  pthread_condattr_init(&monotonic);
  pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
  pthread_cond_init(&client->progressed, &monotonic);
  pthread_condattr_destroy(&monotonic);
}

void ofr_close_descriptors(offramp_client* client) {
  ofr_close_lane(&client->lane);
  if (client->epoll >= 0) close(client->epoll);
  if (client->descriptor >= 0) close(client->descriptor);
  if (client->event >= 0) close(client->event);
  client->epoll = client->descriptor = client->event = -1;
}

static void before_fork(void) {
  pthread_mutex_lock(&clients_lock);
  for (offramp_client* client = clients; client; client = client->next) {
    lock(client);
    for (size_t at = 0; at < client->allocation_count; at++) ofr_take_snapshot(client->allocations[at]);
  }
}

static void after_fork(bool in_child) {
  for (offramp_client* client = clients; client; client = client->next) {
    for (size_t at = 0; at < client->allocation_count; at++) ofr_use_snapshot(client->allocations[at], in_child);
    unlock(client);
  }
  pthread_mutex_unlock(&clients_lock);
}

static void after_fork_in_parent(void) { after_fork(false); }

// A child that kept the sockets could take its parent's responses.
static void after_fork_in_child(void) {
  for (offramp_client* client = clients; client; client = client->next) {
    init_condition(client);
    client->polling = false;
    ofr_close_descriptors(client);
    ofr_end(client, OFFRAMP_FAILED_PRECONDITION,
            "the client belongs to the process that forked this one; connect again");
  }
  after_fork(true);
}

static void watch_forks(void) { pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child); }

offramp_client* ofr_new_client(const char* socket) {
  const char* variable = getenv("OFFRAMP_SOCKET");
  offramp_client* client = calloc(1, sizeof *client);
  if (!client || !(client->socket = strdup(socket ? socket : variable && *variable ? variable : DEFAULT_SOCKET))) {
    free(client);
    ofr_no_memory();
    return NULL;
  }
  client->lane.fd = client->epoll = client->descriptor = client->event = -1;
  client->silence_seconds = DEFAULT_SILENCE_SECONDS;
  pthread_mutex_init(&client->lock, NULL);
  init_condition(client);
  return client;
}

offramp_code ofr_dial(offramp_client* client) {
  client->epoll = epoll_create1(EPOLL_CLOEXEC);
  return ofr_dial_lane(&client->lane, client->epoll, client->socket, !client->embedder);
}

static offramp_code open_session(offramp_client* client) {
  offramp_code code = ofr_dial(client);
  if (code) return code;
  offramp_request* request = ofr_new_request(client, NULL);
  if (!request) return ofr_last_code();
  code = ofr_exchange(request, MESSAGE(ping, 0));
  ofr_free_request(request);
  return code;
}

offramp_code offramp_connect(const char* socket, offramp_client** made) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  *made = NULL;
  offramp_client* client = ofr_new_client(socket);
  if (!client) return ofr_last_code();
  pthread_mutex_lock(&clients_lock);
  client->next = clients;
  clients = client;
  pthread_mutex_unlock(&clients_lock);

  lock(client);
  const offramp_code code = open_session(client);
  if (code) ofr_end(client, code, NULL);
  unlock(client);
  if (code)
    offramp_close(client);
  else
    *made = client;
  return code;
}

static bool has_left(const void* context) {
  const offramp_client* client = context;
  for (size_t at = 0; at < client->request_count; at++) {
    const offramp_request* request = client->requests[at];
    if (request->pending && request->group) return false;
  }
  return true;
}

void offramp_disconnect(offramp_client* client) {
  if (!client) return;
  lock(client);
  for (offramp_group* group = client->groups; group; group = group->next) ofr_leave(group);
  // Wait for the pending calls. A response means that the DPU has stopped writing, which avoids the copy that a fence
  // makes.
  ofr_sleep_until(client, has_left, client, OFFRAMP_FOREVER);
  ofr_end(client, OFFRAMP_FAILED_PRECONDITION, "the client has been closed");
  ofr_drop_idle(client);
  unlock(client);
}

void offramp_close(offramp_client* client) {
  if (!client) return;
  offramp_disconnect(client);
  pthread_mutex_lock(&clients_lock);
  offramp_client** link = &clients;
  while (*link != client) link = &(*link)->next;
  *link = client->next;
  pthread_mutex_unlock(&clients_lock);
  ofr_free_client(client);
}

void ofr_free_client(offramp_client* client) {
  for (size_t at = 0; at < client->request_count; at++) {
    offramp_request* request = client->requests[at];
    ofr_release_buffers(request, true);
    ofr_clear_failure(&request->failure);
  }
  for (size_t at = 0; at < client->request_count; at++) free(client->requests[at]);
  while (client->groups) ofr_drop_group(client->groups);
  for (size_t at = 0; at < client->allocation_count; at++) ofr_unmap(client->allocations[at]);
  ofr_close_descriptors(client);
  ofr_clear_failure(&client->ended);
  pthread_cond_destroy(&client->progressed);
  pthread_mutex_destroy(&client->lock);
  free(client->allocations);
  free(client->requests);
  free(client->socket);
  free(client);
}
