// The caller's shared allocations.
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "internal.h"

// An empty allocation still has an address of its own.
static size_t mapped_bytes(size_t bytes) { return bytes > 0 ? bytes : 1; }

// Returns NULL, with this thread's error set, if it cannot.
segment* ofr_map(uint32_t id, int fd, size_t bytes) {
  segment* made = malloc(sizeof *made);
  void* address = made ? mmap(NULL, mapped_bytes(bytes), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) : MAP_FAILED;
  if (address == MAP_FAILED) {
    const char* why = fd < 0 ? "this process has too many open files" : strerror(errno);
    ofr_fail(OFFRAMP_RESOURCE_EXHAUSTED, "cannot map %zu bytes: %s", bytes, why);
    free(made);
    return NULL;
  }
  *made = (segment){.id = id, .address = address, .bytes = bytes};
  return made;
}

void ofr_unmap(segment* segment) {
  munmap(segment->address, mapped_bytes(segment->bytes));
  free(segment);
}

void ofr_give_back(offramp_client* client, segment* segment) {
  if (segment->given_back) return;
  segment->given_back = true;
  ofr_forget_repeats(client, segment);
  ofr_tell(client, MESSAGE(free, .segment = segment->id), -1);
}

// Puts the caller's memory out of reach of a DPU that could not be stopped, by moving a private copy over it.
bool ofr_fence(segment* segment, offramp_code why) {
  if (segment->fenced) return true;
  segment->fenced = why;
  if (segment->staging) return true;
  const size_t bytes = mapped_bytes(segment->bytes);
  void* copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (copy == MAP_FAILED) return false;
  memcpy(copy, segment->address, segment->bytes);
  if (mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, segment->address) != MAP_FAILED) return true;
  munmap(copy, bytes);
  return false;
}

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

segment* ofr_find_shared(offramp_client* client, const void* memory, size_t bytes) {
  const size_t count = count_up_to(client, memory);
  if (count == 0) return NULL;
  segment* found = client->allocations[count - 1];
  const size_t offset = (uintptr_t)memory - (uintptr_t)found->address;
  return !found->fenced && offset <= found->bytes && bytes <= found->bytes - offset ? found : NULL;
}

bool offramp_is_shared(offramp_client* client, const void* memory, size_t bytes) {
  lock(client);
  const bool shared = !client->ended.code && ofr_find_shared(client, memory, bytes);
  unlock(client);
  return shared;
}

static void take_token(offramp_request* request, offramp_v1_SessionResponse* response) {
  const span token = response->body.allocated.token;
  if (response->which_body != offramp_v1_SessionResponse_allocated_tag || token.size > sizeof request->token) return;
  if ((request->token_bytes = token.size)) memcpy(request->token, token.data, token.size);
}

static void take_descriptor(offramp_request* request, offramp_v1_SessionResponse* response) {
  (void)response;
  request->descriptor = ofr_claim_descriptor(&request->client->lane);
}

static offramp_code reserve(offramp_request* request, uint32_t id, size_t bytes) {
  offramp_client* client = request->client;
  request->answered = take_token;
  const offramp_code code = ofr_exchange(request, MESSAGE(allocate, .segment = id, .length = bytes));
  if (code != OFFRAMP_RESOURCE_EXHAUSTED || client->idle_count == 0) return code;
  // Idle staging segments count against the agent's limits.
  ofr_drop_idle(client);
  ofr_clear_failure(&request->failure);
  return ofr_exchange(request, MESSAGE(allocate, .segment = id, .length = bytes));
}

static offramp_code adopt(offramp_request* request, uint32_t id, size_t bytes, void** memory) {
  offramp_client* client = request->client;
  request->answered = take_descriptor;
  const offramp_code code = ofr_exchange(request, MESSAGE(open, .token = {request->token, request->token_bytes}));
  if (code) return code;
  segment* made = ofr_map(id, request->descriptor, bytes);
  if (request->descriptor >= 0) close(request->descriptor);
  if (!made) return OFFRAMP_RESOURCE_EXHAUSTED;
  segment** all = realloc(client->allocations, (client->allocation_count + 1) * sizeof *all);
  if (!all) {
    ofr_unmap(made);
    return ofr_no_memory();
  }
  client->allocations = all;
  const size_t at = count_up_to(client, made->address);
  memmove(all + at + 1, all + at, (client->allocation_count++ - at) * sizeof *all);
  all[at] = made;
  *memory = made->address;
  return OFFRAMP_OK;
}

offramp_code offramp_allocate(offramp_client* client, size_t bytes, void** memory) {
  *memory = NULL;
  if (bytes > MAX_NUMBER) return ofr_fail(OFFRAMP_RESOURCE_EXHAUSTED, "cannot allocate %zu bytes", bytes);
  lock(client);
  offramp_request* request = ofr_new_request(client, NULL);
  const uint32_t id = ++client->last_number;
  offramp_code code = request ? reserve(request, id, bytes) : client->ended.code;
  if (!code && (code = adopt(request, id, bytes, memory))) ofr_tell(client, MESSAGE(free, .segment = id), -1);
  if (request) ofr_free_request(request);
  unlock(client);
  return code;
}

offramp_code offramp_free(offramp_client* client, void* memory) {
  if (!memory) return OFFRAMP_OK;
  offramp_code code = OFFRAMP_OK;
  lock(client);
  const size_t count = count_up_to(client, memory);
  segment **all = client->allocations, *found = count > 0 ? all[count - 1] : NULL;
  if (!found || found->address != memory) {
    code = ofr_invalid("the memory did not come from this client's offramp_allocate, or was already freed");
  } else if (found->users > 0) {
    code = ofr_fail(OFFRAMP_FAILED_PRECONDITION, "a request uses the memory; wait for it first");
  } else {
    memmove(all + count - 1, all + count, (client->allocation_count-- - count) * sizeof *all);
    ofr_give_back(client, found);
    ofr_unmap(found);
  }
  unlock(client);
  return code;
}
