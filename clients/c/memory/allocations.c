#include "allocations.h"

#include <stdio.h>
#include <unistd.h>

#include "../session/request.h"
#include "../session/wait.h"
#include "staging.h"

// How many allocations start at or before that address.
static size_t count_up_to(const offramp_client* client, const void* memory) {
  size_t low = 0, high = client->allocation_count;
  while (low < high) {
    const size_t middle = (low + high) / 2;
    if ((uintptr_t)client->allocations[middle]->address <= (uintptr_t)memory)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

segment* ofr_find_allocation(const offramp_client* client, const void* memory, size_t bytes) {
  const size_t count = count_up_to(client, memory);
  if (count == 0) return NULL;
  segment* found = client->allocations[count - 1];
  const size_t offset = (uintptr_t)memory - (uintptr_t)found->address;
  return !found->fenced && offset <= found->bytes && bytes <= found->bytes - offset ? found : NULL;
}

bool offramp_is_shared(offramp_client* client, const void* memory, size_t bytes) {
  lock(client);
  const segment* found = client->ended.code ? NULL : ofr_find_allocation(client, memory, bytes);
  const bool shared = found && !found->registered;
  unlock(client);
  return shared;
}

// Takes over the segment, even if it fails.
static offramp_code add(offramp_client* client, segment* made) {
  segment** all = realloc(client->allocations, (client->allocation_count + 1) * sizeof *all);
  if (!all) {
    ofr_unshare(client, made);
    ofr_unmap(made);
    return ofr_no_memory();
  }
  client->allocations = all;
  const size_t at = count_up_to(client, made->address);
  memmove(all + at + 1, all + at, (client->allocation_count++ - at) * sizeof *all);
  all[at] = made;
  return OFFRAMP_OK;
}

static bool keep(offramp_request* request, segment* made) {
  if (!(request->allocated = made)) ofr_set_failure(&request->failure, ofr_last_code(), offramp_error_message());
  return true;
}

static bool take_descriptor(offramp_request* request, offramp_v1_SessionResponse* response) {
  (void)response;
  if (!request->failure.code) {
    const int fd = ofr_take_descriptor(&request->client->lane);
    keep(request, ofr_map_shared(request->number, fd, request->bytes));
    if (fd >= 0) close(fd);
  }
  if (!request->allocated) ofr_tell(request->client, NULL, MESSAGE(free, .segment = request->number), -1);
  return true;
}

static bool take_token(offramp_request* request, offramp_v1_SessionResponse* response) {
  const offramp_v1_Allocated* allocated = &response->body.allocated;
  if (response->which_body != offramp_v1_SessionResponse_allocated_tag) {
    if (!request->failure.code) ofr_set_failure(&request->failure, OFFRAMP_INTERNAL, "the agent gave no segment");
    return true;
  }
  if (allocated->direct_link.size == 0) {
    request->answered = take_descriptor;
    ofr_ask(request, NULL, MESSAGE(open, .token = allocated->token));
    return false;
  }
  char link[16];
  snprintf(link, sizeof link, "%.*s", (int)allocated->direct_link.size, (const char*)allocated->direct_link.data);
  if (!ofr_check_link(link)) return keep(request, ofr_map_private(request->bytes));
  ofr_ask(request, NULL, MESSAGE(allocate, .segment = request->number, .length = request->bytes));
  return false;
}

static bool is_every_rank_direct(const offramp_client* client) {
  for (const offramp_group* group = client->groups; group; group = group->next) {
    if (!group->direct && !group->left) return false;
  }
  return true;
}

// A direct rank can use private memory as well as a shared segment, and a fork need not copy private memory.
static offramp_code allocate(offramp_request* request, bool one_sided) {
  ofr_clear_failure(&request->failure);
  request->answered = take_token;
  return ofr_exchange(request,
                      MESSAGE(allocate, .segment = request->number, .length = request->bytes, .has_unless_direct = true,
                              .unless_direct = !one_sided && is_every_rank_direct(request->client)));
}

offramp_code ofr_allocate(offramp_client* client, size_t bytes, bool one_sided, segment** made) {
  if (bytes > MAX_NUMBER) return ofr_fail(OFFRAMP_RESOURCE_EXHAUSTED, "cannot allocate %zu bytes", bytes);
  offramp_request* request = ofr_new_request(client, NULL);
  if (!request) return ofr_last_code();
  request->number = ++client->last_number;
  request->bytes = bytes;
  // Idle staging segments count against the agent's limits.
  offramp_code code = allocate(request, one_sided);
  if (code == OFFRAMP_RESOURCE_EXHAUSTED && client->idle_count > 0) {
    ofr_drop_idle(client);
    code = allocate(request, one_sided);
  }
  if (!code && !(code = add(client, request->allocated))) {
    *made = request->allocated;
    (*made)->one_sided = one_sided;
  }
  ofr_free_request(request);
  return code;
}

static offramp_code allocate_for_caller(offramp_client* client, size_t bytes, bool one_sided, void** memory) {
  segment* made;
  lock(client);
  const offramp_code code = ofr_allocate(client, bytes, one_sided, &made);
  *memory = code ? NULL : made->address;
  ofr_flush_and_unlock(client);
  return code;
}

offramp_code offramp_allocate(offramp_client* client, size_t bytes, void** memory) {
  return allocate_for_caller(client, bytes, false, memory);
}

offramp_code offramp_allocate_shared(offramp_client* client, size_t bytes, void** memory) {
  return allocate_for_caller(client, bytes, true, memory);
}

static offramp_code add_registered(offramp_client* client, extent memory) {
  const size_t count = count_up_to(client, memory.start + memory.bytes - 1);
  const segment* last = count > 0 ? client->allocations[count - 1] : NULL;
  if (last && overlap(memory, (extent){last->address, last->bytes})) {
    return ofr_invalid("the memory overlaps an allocation, or memory that is registered already");
  }
  segment* made = malloc(sizeof *made);
  if (!made) return ofr_no_memory();
  *made = (segment){.address = (char*)memory.start, .bytes = memory.bytes, .registered = true};
  return add(client, made);
}

offramp_code offramp_register(offramp_client* client, void* memory, size_t bytes) {
  const extent whole = {memory, bytes};
  offramp_code code = bytes > 0 ? ofr_check_pointer(whole, true) : ofr_invalid("there are no bytes to register");
  if (code) return code;
  lock(client);
  code = add_registered(client, whole);
  unlock(client);
  return code;
}

static void release(offramp_client* client, segment* allocation) {
  const size_t count = count_up_to(client, allocation->address);
  segment** all = client->allocations;
  memmove(all + count - 1, all + count, (client->allocation_count-- - count) * sizeof *all);
  ofr_unshare(client, allocation);
  ofr_unmap(allocation);
}

void ofr_end_use(offramp_client* client, segment* allocation) {
  if (--allocation->users > 0) return;
  if (allocation->free_when_unused)
    release(client, allocation);
  else if (allocation->fenced)
    ofr_unshare(client, allocation);
}

static offramp_code forget(offramp_client* client, void* memory, bool registered, bool when_unused) {
  if (!memory) return OFFRAMP_OK;
  offramp_code code = OFFRAMP_OK;
  lock(client);
  const size_t count = count_up_to(client, memory);
  segment* found = count > 0 ? client->allocations[count - 1] : NULL;
  if (!found || found->address != memory || found->registered != registered) {
    code = registered
               ? ofr_invalid("the memory is not registered with this client")
               : ofr_invalid("the memory did not come from this client's offramp_allocate, or was already freed");
  } else if (found->users == 0) {
    release(client, found);
  } else if (when_unused) {
    found->free_when_unused = true;
  } else {
    code = ofr_fail(OFFRAMP_FAILED_PRECONDITION, "a request uses the memory; wait for it first%s",
                    found->one_sided ? ", or delete the segment over it" : "");
  }
  ofr_flush_and_unlock(client);
  return code;
}

offramp_code offramp_free(offramp_client* client, void* memory) { return forget(client, memory, false, false); }
offramp_code offramp_free_when_unused(offramp_client* client, void* memory) {
  return forget(client, memory, false, true);
}
offramp_code offramp_deregister(offramp_client* client, void* memory) { return forget(client, memory, true, false); }
