#include "direct.h"

#include "../arguments.h"
#include "../session/request.h"

// Tells the agent why the rank is not direct, so that `offramp status` can show the reason.
static void decline(offramp_group* group, const char* why) {
  group->why_not_direct = strdup(why);
  const span reason = ofr_short_text(group->why_not_direct);
  ofr_tell(group->client, NULL, MESSAGE(admit, .group = group->id, .version = DIRECT_VERSION, .why_not = reason), -1);
}

static void attach(offramp_group* group, channel* channel) {
  group->channel = channel;
  group->direct = true;
}

static channel* channel_for(offramp_group* group, const offramp_v1_Admitted* admitted) {
  offramp_client* client = group->client;
  channel* found = client->channels;
  if (!admitted->opened) {
    while (found && found->lane.number != admitted->lane) found = found->next;
    if (!found) ofr_fail(OFFRAMP_UNAVAILABLE, "its lane to the DPU closed while it joined");
  } else if ((found = ofr_open_channel(offramp_group_link(group), client->epoll, admitted,
                                       ofr_take_descriptor(&client->lane)))) {
    found->next = client->channels;
    client->channels = found;
  }
  return found;
}

static bool attach_admitted(offramp_request* join, const offramp_v1_Admitted* admitted) {
  offramp_group* group = join->result.group;
  channel* channel = channel_for(group, admitted);
  if (!channel) {
    decline(group, offramp_error_message());
  } else if (channel->stage == READY) {
    attach(group, channel);
  } else {
    join->channel = channel;
    join->parked = true;
  }
  return !join->parked;
}

static bool on_admit_answered(offramp_request* join, offramp_v1_SessionResponse* response) {
  if (response->which_body == offramp_v1_SessionResponse_admitted_tag)
    return attach_admitted(join, &response->body.admitted);
  join->result.group->why_not_direct =
      strdup(join->failure.message ? join->failure.message : "its agent gave no reason");
  ofr_clear_failure(&join->failure);
  return true;
}

bool ofr_admit(offramp_request* join, uint32_t lane) {
  offramp_group* group = join->result.group;
  if (lane) return attach_admitted(join, &(offramp_v1_Admitted){.lane = lane});
  const char* link = offramp_group_link(group);
  // If the link has no direct transport, the agent gives the reason.
  if (ofr_is_direct_link(link) && ofr_check_link(link)) {
    decline(group, offramp_error_message());
    return true;
  }
  join->answered = on_admit_answered;
  ofr_ask(join, NULL, MESSAGE(admit, .group = group->id, .version = DIRECT_VERSION));
  return false;
}

static bool on_probe_answered(offramp_request* probe, offramp_v1_SessionResponse* response) {
  (void)response;
  offramp_client* client = probe->client;
  channel* channel = probe->channel;
  if (probe->failure.code) {
    const bool again = channel->transport->retry && channel->transport->retry(channel->state);
    if (!again) ofr_break_lane(&channel->lane, OFFRAMP_UNAVAILABLE, probe->failure.message);
    ofr_clear_failure(&probe->failure);
    if (again) ofr_ask(probe, channel, MESSAGE(ping, 0));
    return !again;
  }
  channel->stage = READY;
  for (size_t at = 0; at < client->request_count; at++) {
    offramp_request* join = client->requests[at];
    if (!join->parked || join->channel != channel) continue;
    attach(join->result.group, channel);
    ofr_retire(join, false);
  }
  return true;
}

void ofr_advance(offramp_client* client, channel* channel, const record* record) {
  const offramp_code code = channel->transport->advance(channel->state, record);
  if (code > OFFRAMP_OK) ofr_break_lane(&channel->lane, code, offramp_error_message());
  offramp_request* probe = code == OFFRAMP_OK && channel->stage == CONNECTING ? ofr_new_request(client, NULL) : NULL;
  if (!probe) return;
  channel->stage = PROBING;
  probe->detached = true;
  probe->answered = on_probe_answered;
  ofr_ask(probe, channel, MESSAGE(ping, 0));
}

void ofr_lose_channel(offramp_client* client, channel* lost) {
  const char* why = lost->lane.broken.message ? lost->lane.broken.message : "it broke";
  const span reason = ofr_short_text(why);
  for (offramp_group* group = client->groups; group; group = group->next) {
    if (group->channel != lost) continue;
    group->channel = NULL;
    if (!group->left) ofr_tell(client, NULL, MESSAGE(lane_lost, .group = group->id, .reason = reason), -1);
  }
  for (size_t at = 0; at < client->request_count; at++) {
    offramp_request* request = client->requests[at];
    if (request->channel != lost) continue;
    if (request->parked) decline(request->result.group, why);
    // Only the agent knows which side failed. Its answer is not read until after the fence below.
    if (request->group)
      ofr_ask(request, NULL, MESSAGE(lane_lost, .group = request->group->id, .reason = reason));
    else
      ofr_retire(request, false);
  }
  channel** link = &client->channels;
  while (*link != lost) link = &(*link)->next;
  *link = lost->next;
  ofr_close_channel(lost, false);
}
