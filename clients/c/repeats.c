// Programs make the same collective on the same memory step after step. When one comes round again it is quietly
// planned, and from then on only started, which costs the host's agent much less.
#include "internal.h"

// Per group: more than the gradient buckets of a large model.
#define MAX_REPEATS 256

static offramp_v1_Operand operand_of(const signature* signature, size_t at) {
  const offramp_v1_Range range = {signature->ranges[at].segment, signature->ranges[at].offset,
                                  signature->ranges[at].length};
  if (range.segment) return (offramp_v1_Operand){.which_place = offramp_v1_Operand_range_tag, .place.range = range};
  return (offramp_v1_Operand){.which_place = offramp_v1_Operand_zeros_tag, .place.zeros = range.length};
}

offramp_v1_Call ofr_call_of(const offramp_group* group, const signature* signature) {
  return (offramp_v1_Call){.group = group->id,
                           .collective = signature->collective,
                           .type = signature->type,
                           .op = signature->op,
                           .has_root = signature->root >= 0,
                           .root = signature->root,
                           .has_buffer = signature->collective != OFFRAMP_BARRIER,
                           .buffer = operand_of(signature, 0),
                           .has_into = signature->has_into,
                           .into = operand_of(signature, 1),
                           .timeout_ms = signature->timeout_ms,
                           .has_reproducible = signature->reproducible != 0,
                           .reproducible = signature->reproducible > 0};
}

static void drop(offramp_group* group, repeat* entry) {
  const uint32_t plan = entry->plan;
  *entry = (repeat){0};
  if (plan && !group->left) ofr_tell(group->client, MESSAGE(free_plan, .plan = plan), -1);
}

// From the last one found, as calls come round in order.
static repeat* find(offramp_group* group, const signature* signature) {
  for (size_t tried = 0, at = group->last_repeat; tried < group->repeat_count; tried++, at++) {
    if (at >= group->repeat_count) at = 0;
    if (memcmp(&group->repeats[at].signature, signature, sizeof *signature) == 0) return &group->repeats[at];
  }
  return NULL;
}

static repeat* add(offramp_group* group, const signature* signature) {
  if (!group->repeats && !(group->repeats = malloc(MAX_REPEATS * sizeof(repeat)))) return NULL;
  const bool full = group->repeat_count == MAX_REPEATS;
  repeat* entry = &group->repeats[full ? group->next_victim++ % MAX_REPEATS : group->repeat_count++];
  if (full && entry->running) return NULL;
  if (full) drop(group, entry);
  *entry = (repeat){.signature = *signature};
  return entry;
}

// Returns the plan to start, or 0 if the call must be made in full.
uint32_t ofr_find_plan(offramp_request* request, const signature* signature) {
  offramp_group* group = request->group;
  repeat* entry = find(group, signature);
  if (!entry) entry = add(group, signature);
  if (!entry || entry->running) return 0;
  entry->running = true;
  group->last_repeat = entry - group->repeats;
  request->repeat = group->last_repeat + 1;
  return entry->ready ? entry->plan : 0;
}

// If the agent refuses a plan instead, its call goes on being made in full.
static void take_plan(offramp_request* request, offramp_v1_SessionResponse* response) {
  (void)response;
  repeat* entry = &request->group->repeats[request->repeat - 1];
  if (entry->plan == request->number) entry->ready = true;
}

void ofr_note_repeat(offramp_request* call) {
  offramp_group* group = call->group;
  repeat* entry = &group->repeats[call->repeat - 1];
  entry->running = false;
  if (entry->plan || call->failure.code || group->left || call->client->ended.code || ++entry->successes < 2) return;
  offramp_request* request = ofr_new_request(call->client, group);
  if (!request) return;
  request->detached = true;
  request->answered = take_plan;
  request->repeat = call->repeat;
  request->number = entry->plan = ++call->client->last_number;
  ofr_ask(request, MESSAGE(plan, .plan = entry->plan, .has_call = true, .call = ofr_call_of(group, &entry->signature)));
}

// Lets go of a segment that no request uses, so that it can be freed.
void ofr_forget_repeats(offramp_client* client, const segment* segment) {
  // Only a group that has been left can vanish while we send.
  for (offramp_group* group = client->groups; group; group = group->next) {
    for (size_t at = 0; !group->left && at < group->repeat_count; at++) {
      const signature* signature = &group->repeats[at].signature;
      if (signature->ranges[0].segment == segment->id || signature->ranges[1].segment == segment->id) {
        drop(group, &group->repeats[at]);
      }
    }
  }
}
