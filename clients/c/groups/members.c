#include "members.h"

static char* copy_of(span text) { return text.size > 0 ? strndup(text.data, text.size) : NULL; }

offramp_group* ofr_new_group(offramp_client* client, uint32_t id, offramp_v1_Joined* joined) {
  const span indexes = joined->member_indexes;
  offramp_group* group = malloc(sizeof *group + indexes.size);
  if (!group) return NULL;
  *group = (offramp_group){.client = client,
                           .next = client->groups,
                           .link = &client->groups,
                           .references = 1,
                           .id = id,
                           .rank = joined->rank,
                           .size = indexes.size > 0 ? indexes.size / sizeof(uint16_t) : joined->members_count,
                           .members = joined->members,
                           .member_count = joined->members_count,
                           .member_indexes = indexes.size > 0 ? memcpy(group + 1, indexes.data, indexes.size) : NULL,
                           .address = copy_of(joined->address),
                           .data_link = copy_of(joined->link)};
  if (group->next) group->next->link = &group->next;
  client->groups = group;
  joined->members = NULL;
  joined->members_count = 0;
  return group;
}

void ofr_drop_group(offramp_group* group) {
  if (--group->references > 0) return;
  if ((*group->link = group->next)) group->next->link = group->link;
  for (size_t at = 0; at < group->member_count; at++) free(group->members[at].node);
  free(group->members);
  free(group->address);
  free(group->data_link);
  free(group->why_not_direct);
  free(group->one_sided);
  free(group);
}

const char* offramp_why_not_direct(const offramp_group* group) {
  return group->direct ? NULL : group->why_not_direct ? group->why_not_direct : "this process is out of memory";
}

bool offramp_is_connected(const offramp_group* group) {
  lock(group->client);
  const bool connected = !group->client->ended.code && (!group->direct || group->channel);
  unlock(group->client);
  return connected;
}

int32_t offramp_rank(const offramp_group* group) { return group->rank; }
int32_t offramp_size(const offramp_group* group) { return group->size; }
const char* offramp_group_address(const offramp_group* group) { return group->address ? group->address : ""; }
const char* offramp_group_link(const offramp_group* group) { return group->data_link ? group->data_link : ""; }

static const offramp_v1_Member* member(const offramp_group* group, int32_t rank) {
  static const offramp_v1_Member nobody;
  if (rank < 0 || rank >= group->size) return &nobody;
  const size_t index = group->member_indexes ? group->member_indexes[rank] : (size_t)rank;
  return index < group->member_count ? &group->members[index] : &nobody;
}

const char* offramp_member_node(const offramp_group* group, int32_t rank) { return member(group, rank)->node; }

offramp_side offramp_member_side(const offramp_group* group, int32_t rank) {
  return (offramp_side)member(group, rank)->side;
}

offramp_side offramp_member_executed_on(const offramp_group* group, int32_t rank) {
  return (offramp_side)member(group, rank)->executed_on;
}
