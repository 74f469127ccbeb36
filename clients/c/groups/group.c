#include "group.h"

#include "../arguments.h"
#include "../collectives/call.h"
#include "../direct/direct.h"
#include "../launcher/launcher.h"
#include "../session/request.h"
#include "../session/wait.h"
#include "members.h"

static bool adopt(offramp_request* request, offramp_v1_SessionResponse* response) {
  offramp_v1_Joined* joined = &response->body.joined;
  if (request->failure.code) return true;
  if (response->which_body != offramp_v1_SessionResponse_joined_tag || joined->members_count > MAX_RANKS ||
      joined->member_indexes.size > MAX_RANKS * sizeof(uint16_t)) {
    ofr_set_failure(&request->failure, OFFRAMP_INTERNAL, "the agent answered with no group");
  } else if (joined->members_count > 0) {
    if ((request->result.group = ofr_new_group(request->client, request->number, joined)))
      return ofr_admit(request, joined->direct_lane);
    ofr_set_failure(&request->failure, OFFRAMP_RESOURCE_EXHAUSTED, "this process is out of memory");
  }
  return true;
}

// The session may have ended while the rank was being admitted.
static void finish_joining(offramp_request* request) {
  if (!request->failure.code || !request->result.group) return;
  ofr_drop_group(request->result.group);
  request->result.group = NULL;
}

void ofr_expect_group(offramp_request* request, uint32_t number) {
  request->answered = adopt;
  request->finish = finish_joining;
  request->number = number;
}

// Sends a request that makes a group. `number` points at the message's field for the new group's number.
static offramp_code request_group(offramp_client* client, offramp_v1_SessionRequest* message, uint32_t* number,
                                  offramp_request** made) {
  offramp_request* request = *made = ofr_new_request(client, NULL);
  if (!request) return ofr_last_code();
  ofr_expect_group(request, *number = ++client->last_number);
  ofr_ask(request, NULL, message);
  return OFFRAMP_OK;
}

offramp_code offramp_join_sized(offramp_client* client, size_t options_bytes, const offramp_join_options* given,
                                offramp_request** request) {
  *request = NULL;
  offramp_join_options options;
  offramp_v1_SessionRequest* message = MESSAGE(join, .compact = true);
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
  code = request_group(client, message, &join->group, request);
  ofr_flush_and_unlock(client);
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
    code = request_group(group->client, message, &split->new_group, request);
  }
  ofr_flush_and_unlock(group->client);
  return code;
}

offramp_code offramp_create_group(offramp_group* group, const int32_t* ranks, int32_t count, uint64_t tag,
                                  int64_t timeout_ms, offramp_request** request) {
  *request = NULL;
  offramp_v1_SessionRequest* message = MESSAGE(create_group, .group = group->id, .tag = tag);
  offramp_v1_CreateGroup* create = &message->body.create_group;
  offramp_code code = ofr_read_timeout(timeout_ms, &create->timeout_ms);
  if (code) return code;
  if (tag > MAX_NUMBER) return ofr_invalid("the tag must be below 2^53");
  if (!ranks) count = 0;
  if (ranks && (count < 1 || count > group->size)) {
    return ofr_invalid("the count of ranks is %d, and must be from 1 to %d", count, group->size);
  }
  uint64_t* wide = calloc(count + 1, sizeof *wide);
  if (!wide) return ofr_fail(OFFRAMP_RESOURCE_EXHAUSTED, "this process is out of memory");
  for (int32_t at = 0; at < count && !code; at++) {
    if (ranks[at] < 0) code = ofr_invalid("there is no rank %d in a group of %d", ranks[at], group->size);
    wide[at] = ranks[at];
  }
  create->ranks = (span){wide, count};
  lock(group->client);
  if (!code) code = request_group(group->client, message, &create->new_group, request);
  ofr_flush_and_unlock(group->client);
  free(wide);
  return code;
}

static offramp_code shrink(offramp_group* group, bool allow_minority, int64_t timeout_ms, offramp_request** request) {
  *request = NULL;
  offramp_v1_SessionRequest* message = MESSAGE(shrink, .group = group->id, .allow_minority = allow_minority);
  offramp_code code = ofr_read_timeout(timeout_ms, &message->body.shrink.timeout_ms);
  if (code) return code;
  lock(group->client);
  code = request_group(group->client, message, &message->body.shrink.new_group, request);
  ofr_flush_and_unlock(group->client);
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
  route_through_agent(group);
  ofr_tell(group->client, NULL, MESSAGE(abort, .group = group->id, .reason = ofr_short_text(reason)), -1);
  ofr_flush_and_unlock(group->client);
}

static bool release_one_sided(offramp_request* request, offramp_v1_SessionResponse* response) {
  offramp_group* group = request->group;
  if (group->one_sided) group->end_one_sided(group, response->unfenced ? request->failure.code : OFFRAMP_OK);
  return true;
}

void ofr_leave(offramp_group* group) {
  if (group->left) return;
  group->left = true;
  route_through_agent(group);
  offramp_request* request = group->client->ended.code ? NULL : ofr_new_request(group->client, group);
  if (!request) return;
  request->detached = true;
  request->answered = release_one_sided;
  ofr_ask(request, NULL, MESSAGE(leave, .group = group->id));
}

void offramp_leave(offramp_group* group) {
  if (!group) return;
  offramp_client* client = group->client;
  lock(client);
  ofr_leave(group);
  ofr_drop_group(group);
  ofr_flush_and_unlock(client);
}
