// Making groups, and ending them.
#include "internal.h"

static void adopt(offramp_request* request, offramp_v1_SessionResponse* response) {
  offramp_client* client = request->client;
  offramp_v1_Joined* joined = &response->body.joined;
  if (response->which_body != offramp_v1_SessionResponse_joined_tag || joined->members_count > MAX_RANKS) {
    ofr_set_failure(&request->failure, OFFRAMP_INTERNAL, "the agent answered with no group");
    return;
  }
  if (joined->members_count == 0) return;
  offramp_group* group = request->result.group = malloc(sizeof *group);
  if (!group) {
    ofr_set_failure(&request->failure, OFFRAMP_RESOURCE_EXHAUSTED, "this process is out of memory");
    return;
  }
  *group = (offramp_group){.client = client,
                           .next = client->groups,
                           .link = &client->groups,
                           .holders = 1,
                           .id = request->number,
                           .rank = joined->rank,
                           .size = joined->members_count,
                           .members = joined->members,
                           .address = joined->address.size ? strndup(joined->address.data, joined->address.size) : NULL,
                           .data_link = joined->link.size ? strndup(joined->link.data, joined->link.size) : NULL};
  if (group->next) group->next->link = &group->next;
  client->groups = group;
  joined->members = NULL;
  joined->members_count = 0;
}

void ofr_drop_group(offramp_group* group) {
  if (--group->holders > 0) return;
  if ((*group->link = group->next)) group->next->link = group->link;
  for (int32_t rank = 0; rank < group->size; rank++) free(group->members[rank].node);
  free(group->members);
  free(group->address);
  free(group->data_link);
  free(group->repeats);
  free(group);
}

// `number` points into the message, at the number of the group that it asks for.
static offramp_code enrol(offramp_client* client, offramp_v1_SessionRequest* message, uint32_t* number,
                          offramp_request** made) {
  offramp_request* request = *made = ofr_new_request(client, NULL);
  if (!request) return client->ended.code;
  request->answered = adopt;
  request->number = *number = ++client->last_number;
  ofr_ask(request, message);
  return OFFRAMP_OK;
}

offramp_code offramp_join_sized(offramp_client* client, size_t options_bytes, const offramp_join_options* given,
                                offramp_request** request) {
  *request = NULL;
  offramp_join_options options;
  offramp_v1_SessionRequest* message = MESSAGE(join, 0);
  offramp_v1_Join* join = &message->body.join;
  offramp_code code;
  if ((code = ofr_read_struct(&options, sizeof options, given, options_bytes)) ||
      (options.size == 0 && (code = ofr_read_rank(&options.rank, &options.size))) ||
      (code = ofr_read_timeout(options.timeout_ms, &join->timeout_ms)) ||
      (code = ofr_read_timeout(options.call_timeout_ms, &join->call_timeout_ms))) {
    return code;
  }
  if (options.size < 1) return ofr_invalid("the size is %d, and must be from 1 to %d", options.size, MAX_RANKS);
  if (options.rank < 0) return ofr_invalid("there is no rank %d in a group of %d", options.rank, options.size);
  char job[4 * MAX_TEXT_BYTES], rendezvous[4 * MAX_TEXT_BYTES];
  ofr_read_rendezvous(rendezvous, sizeof rendezvous);
  if (!options.rendezvous) options.rendezvous = rendezvous;
  if (!options.job && (code = ofr_read_job(options.rendezvous, job, sizeof job))) return code;
  join->name = ofr_text(options.name ? options.name : "world");
  join->job = ofr_text(options.job ? options.job : job);
  join->rendezvous = ofr_text(options.rendezvous);
  // The agent counts the characters. This only keeps the message within its bounds.
  if (join->name.size + join->job.size + join->rendezvous.size > SMALL_BUFFER_BYTES) {
    return ofr_invalid("a group's name, job and rendezvous may each have %d characters at most", MAX_TEXT_BYTES);
  }
  join->rank = options.rank;
  join->size = options.size;
  join->placement = (offramp_v1_Placement)options.placement;
  join->reproducible = options.reproducible != 0;
  lock(client);
  code = enrol(client, message, &join->group, request);
  unlock(client);
  return code;
}

offramp_code offramp_split(offramp_group* group, int32_t color, int32_t key, int64_t timeout_ms,
                           offramp_request** request) {
  *request = NULL;
  offramp_v1_SessionRequest* message =
      MESSAGE(split, .group = group->id, .has_color = color != OFFRAMP_NO_COLOR, .color = color, .key = key);
  offramp_v1_Split* split = &message->body.split;
  offramp_code code = ofr_read_timeout(timeout_ms, &split->timeout_ms);
  lock(group->client);
  if (code) {
    ofr_refuse(group, offramp_v1_Collective_COLLECTIVE_SPLIT, code);
  } else {
    split->sequence = group->sequence++;
    code = enrol(group->client, message, &split->new_group, request);
  }
  unlock(group->client);
  return code;
}

static offramp_code shrink(offramp_group* group, bool allow_minority, int64_t timeout_ms, offramp_request** request) {
  *request = NULL;
  offramp_v1_SessionRequest* message = MESSAGE(shrink, .group = group->id, .allow_minority = allow_minority);
  offramp_code code = ofr_read_timeout(timeout_ms, &message->body.shrink.timeout_ms);
  if (code) return code;
  lock(group->client);
  code = enrol(group->client, message, &message->body.shrink.new_group, request);
  unlock(group->client);
  return code;
}

offramp_code offramp_shrink(offramp_group* group, int64_t timeout_ms, offramp_request** request) {
  return shrink(group, false, timeout_ms, request);
}

offramp_code offramp_shrink_allow_minority(offramp_group* group, int64_t timeout_ms, offramp_request** request) {
  return shrink(group, true, timeout_ms, request);
}

void offramp_abort(offramp_group* group, const char* reason) {
  lock(group->client);
  ofr_tell(group->client, MESSAGE(abort, .group = group->id, .reason = ofr_short_text(reason)), -1);
  unlock(group->client);
}

// The agent frees the group's plans.
void ofr_leave(offramp_group* group) {
  if (group->left) return;
  group->left = true;
  offramp_request* request = group->client->ended.code ? NULL : ofr_new_request(group->client, group);
  if (!request) return;
  request->detached = true;
  ofr_ask(request, MESSAGE(leave, .group = group->id));
}

void offramp_leave(offramp_group* group) {
  if (!group) return;
  offramp_client* client = group->client;
  lock(client);
  ofr_leave(group);
  ofr_drop_group(group);
  unlock(client);
}

int32_t offramp_rank(const offramp_group* group) { return group->rank; }
int32_t offramp_size(const offramp_group* group) { return group->size; }
const char* offramp_group_address(const offramp_group* group) { return group->address ? group->address : ""; }
const char* offramp_group_link(const offramp_group* group) { return group->data_link ? group->data_link : ""; }

static const offramp_v1_Member* member(const offramp_group* group, int32_t rank) {
  static const offramp_v1_Member nobody;
  return rank >= 0 && rank < group->size ? &group->members[rank] : &nobody;
}

const char* offramp_member_node(const offramp_group* group, int32_t rank) { return member(group, rank)->node; }

offramp_side offramp_member_side(const offramp_group* group, int32_t rank) {
  return (offramp_side)member(group, rank)->side;
}

offramp_side offramp_member_executed_on(const offramp_group* group, int32_t rank) {
  return (offramp_side)member(group, rank)->executed_on;
}
