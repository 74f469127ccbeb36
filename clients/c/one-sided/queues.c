// Posting transfers, and waiting for them.
#include "state.h"

static offramp_code enter_queue(offramp_group* group, uint32_t queue) {
  const offramp_code code = ofr_enter(group);
  if (code || queue < OFFRAMP_QUEUES) return code;
  return ofr_invalid("there is no queue %u; they are numbered from 0 to %d", queue, OFFRAMP_QUEUES - 1);
}

static post_queue* queue_of(const offramp_request* request) {
  return &request->group->one_sided->queues[request->number];
}

// Makes the request cover every entry posted so far.
static void cover(offramp_request* request, uint32_t queue) {
  request->number = queue;
  request->one_sided.serial = queue_of(request)->posted;
}

static bool take_refusal(offramp_request* request, offramp_v1_SessionResponse* response) {
  (void)response;
  post_queue* queue = queue_of(request);
  if (!request->failure.code || request->one_sided.serial <= queue->freed) return true;
  queue->last_refused = request->one_sided.serial;
  if (queue->refusal.code) return true;
  queue->first_refused = queue->last_refused;
  ofr_set_failure(&queue->refusal, request->failure.code, request->failure.message);
  return true;
}

static offramp_code read_notification(const offramp_notification* given, offramp_v1_Transfer* transfer) {
  if (!given) return OFFRAMP_OK;
  if (given->id >= OFFRAMP_NOTIFICATIONS) {
    return ofr_invalid("there is no notification %u; a segment has 0 to %d", given->id, OFFRAMP_NOTIFICATIONS - 1);
  }
  if (given->value == 0) return ofr_invalid("a notification's value cannot be 0, which means that there is none");
  transfer->has_notification = true;
  transfer->notification = (offramp_v1_Notification){given->segment, given->id, given->value};
  return OFFRAMP_OK;
}

// Checks everything that the agent would check. If the agent refused a post, a later notification could announce data
// that never arrived.
static offramp_code post(offramp_group* group, bool read, uint32_t number, int32_t rank, const offramp_piece* given,
                         size_t count, const offramp_notification* notification) {
  if (count > OFFRAMP_MAX_PIECES) {
    return ofr_invalid("a list may have %d pieces, not %zu; post several", OFFRAMP_MAX_PIECES, count);
  }
  if (count > 0 && !given) return ofr_invalid("the pieces are NULL, but their count is %zu", count);
  offramp_v1_Piece pieces[OFFRAMP_MAX_PIECES];
  segment* allocations[OFFRAMP_MAX_PIECES];
  offramp_v1_OneSided* op = OP(transfer, .has_queue = true, .queue = number, .rank = rank, .read = read,
                               .pieces_count = count, .pieces = pieces);
  offramp_code code = ofr_check_rank(group, rank);
  if (code || (code = read_notification(notification, &op->op.transfer))) return code;
  for (size_t at = 0; at < count; at++) {
    pieces[at] = (offramp_v1_Piece){.has_local = true, .segment = given[at].segment, .offset = given[at].offset};
    if ((code = ofr_read_local(group, &given[at].local, &pieces[at].local, &allocations[at])) ||
        (code = ofr_check_offset(given[at].offset, given[at].local.bytes))) {
      return code;
    }
  }
  post_queue* queue = &group->one_sided->queues[number];
  const size_t entries = count + (notification || count == 0), used = queue->posted - queue->freed;
  if (used + entries > OFFRAMP_QUEUE_ENTRIES) {
    return ofr_fail(
        OFFRAMP_RESOURCE_EXHAUSTED,
        "queue %u is full: %zu of its %d entries are in use, and this needs %zu; wait on it, then post again", number,
        used, OFFRAMP_QUEUE_ENTRIES, entries);
  }
  offramp_request* request;
  if ((code = ofr_start_op(group, op, take_refusal, &request))) return code;
  for (size_t at = 0; at < entries; at++) {
    segment* allocation = queue->allocations[queue->posted++ % OFFRAMP_QUEUE_ENTRIES] =
        at < count ? allocations[at] : NULL;
    if (allocation) allocation->users++;
  }
  request->detached = true;
  cover(request, number);
  return OFFRAMP_OK;
}

offramp_code offramp_write(offramp_group* group, uint32_t queue, int32_t rank, const offramp_piece* pieces,
                           size_t count, const offramp_notification* notification) {
  const offramp_code code = enter_queue(group, queue);
  return ofr_exit(group, code ? code : post(group, false, queue, rank, pieces, count, notification), NULL, NULL);
}

offramp_code offramp_read(offramp_group* group, uint32_t queue, int32_t rank, const offramp_piece* pieces, size_t count,
                          const offramp_notification* notification) {
  const offramp_code code = enter_queue(group, queue);
  return ofr_exit(group, code ? code : post(group, true, queue, rank, pieces, count, notification), NULL, NULL);
}

static bool settle(offramp_request* request, offramp_v1_SessionResponse* response) {
  post_queue* queue = queue_of(request);
  // Fence now, because a later fence would no longer find the memory of these entries.
  if (response->unfenced) request->fence(request);
  ofr_free_entries(request->client, queue, request->one_sided.serial);
  if (queue->last_refused <= request->one_sided.serial) ofr_clear_failure(&queue->refusal);
  return true;
}

static bool take_purge(offramp_request* request, offramp_v1_SessionResponse* response) {
  return ofr_is_repeatable(&request->failure) || settle(request, response);
}

static bool take_outcome(offramp_request* request, offramp_v1_SessionResponse* response) {
  const post_queue* queue = queue_of(request);
  const uint64_t end = request->one_sided.serial;
  if (ofr_is_repeatable(&request->failure)) return true;
  if (!request->failure.code && queue->refusal.code && queue->first_refused <= end) {
    ofr_set_failure(&request->failure, queue->refusal.code, queue->refusal.message);
  }
  for (uint64_t entry = queue->freed; entry < end; entry++) {
    ofr_check_not_fenced(request, queue->allocations[entry % OFFRAMP_QUEUE_ENTRIES]);
  }
  return settle(request, response);
}

offramp_code offramp_queue_wait(offramp_group* group, uint32_t queue, int64_t timeout_ms, offramp_request** request) {
  offramp_v1_OneSided* op = OP(wait_queue, .queue = queue);
  offramp_request* started = NULL;
  offramp_code code;
  if (!(code = enter_queue(group, queue)) &&
      !(code = ofr_read_wait(timeout_ms, &op->op.wait_queue.has_timeout_ms, &op->op.wait_queue.timeout_ms)) &&
      !(code = ofr_start_op(group, op, take_outcome, &started))) {
    cover(started, queue);
  }
  return ofr_exit(group, code, started, request);
}

offramp_code offramp_queue_purge(offramp_group* group, uint32_t queue) {
  offramp_request* started = NULL;
  offramp_code code = enter_queue(group, queue);
  if (!code && !(code = ofr_start_op(group, OP(purge_queue, queue), take_purge, &started))) cover(started, queue);
  return ofr_exit(group, code, started, NULL);
}

int32_t offramp_queue_size(offramp_group* group, uint32_t number) {
  if (number >= OFFRAMP_QUEUES) return -1;
  lock(group->client);
  const post_queue* queue = group->one_sided ? &group->one_sided->queues[number] : NULL;
  const int32_t size = queue ? queue->posted - queue->freed : 0;
  unlock(group->client);
  return size;
}
