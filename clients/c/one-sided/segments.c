// A rank's own segments: making them, copying to and from them, and deleting them.
#include "../arguments.h"
#include "../memory/allocations.h"
#include "staged-copy.h"

// Fills in where the segment lives. Host memory is allocated here unless the options supply it.
static offramp_code read_place(offramp_group* group, const offramp_segment_options* options, offramp_v1_AddSegment* add,
                               segment** allocation) {
  const bool on_dpu = options->side == OFFRAMP_SIDE_DPU || options->name;
  if ((unsigned)options->side > OFFRAMP_SIDE_DPU) return ofr_invalid("the side is unknown (%d)", options->side);
  if (options->name && options->side == OFFRAMP_SIDE_HOST)
    return ofr_invalid("only a segment on the DPU can have a name");
  if (options->name && strlen(options->name) > MAX_TEXT_BYTES) return ofr_invalid("the segment's name is too long");
  if (on_dpu && options->memory) return ofr_invalid("a segment on the DPU cannot be of this program's memory");
  if (options->bytes == 0 && !options->name) return ofr_invalid("a segment needs at least one byte");
  offramp_code code = ofr_check_offset(0, options->bytes);
  if (code) return code;
  if (on_dpu) {
    if (options->name && !*options->name) return ofr_invalid("the segment's name is empty");
    add->which_place = offramp_v1_AddSegment_dpu_tag;
    add->place.dpu = (offramp_v1_DpuMemory){options->bytes > 0, options->bytes, ofr_text(options->name)};
    return OFFRAMP_OK;
  }
  if (!options->memory && (code = ofr_allocate(group->client, options->bytes, true, allocation))) return code;
  add->which_place = offramp_v1_AddSegment_memory_tag;
  const void* memory = options->memory ? options->memory : (*allocation)->address;
  return ofr_find_shared(group->client, memory, options->bytes, &add->place.memory, allocation);
}

static offramp_code find_unused(offramp_group* group, own_segment** found) {
  own_segment* const all = group->one_sided->segments;
  for (*found = all; *found < all + OFFRAMP_MAX_SEGMENTS; ++*found) {
    if ((*found)->stage == UNUSED) return OFFRAMP_OK;
  }
  return ofr_fail(OFFRAMP_RESOURCE_EXHAUSTED, "a rank may have %d segments in a group; delete some",
                  OFFRAMP_MAX_SEGMENTS);
}

static void forget(offramp_client* client, own_segment* own) {
  if (own->allocation) {
    own->allocation->free_when_unused |= own->owns_allocation;
    ofr_end_use(client, own->allocation);
  }
  *own = (own_segment){0};
}

// NULL if the request's segment has gone meanwhile.
static own_segment* segment_of(const offramp_request* request) {
  own_segment* own = &request->group->one_sided->segments[request->number];
  return own->serial == request->one_sided.serial ? own : NULL;
}

static offramp_code start_on(offramp_group* group, own_segment* own, offramp_v1_OneSided* op, answer_hook answered,
                             offramp_request** request) {
  const offramp_code code = ofr_start_op(group, op, answered, request);
  if (code) return code;
  (*request)->number = own - group->one_sided->segments;
  (*request)->one_sided.serial = own->serial;
  return OFFRAMP_OK;
}

static void refuse(offramp_group* group, uint32_t id, offramp_code code, const char* message) {
  const offramp_v1_Failure refusal = {.code = (offramp_v1_ErrorCode)code, .message = ofr_short_text(message)};
  offramp_request* request;
  offramp_v1_OneSided* op = OP(add_segment, .segment = id, .collective = true, .has_refusal = true, .refusal = refusal);
  if (!ofr_start_op(group, op, NULL, &request)) request->detached = true;
}

void offramp_segment_refuse(offramp_group* group, uint32_t id, offramp_code code, const char* message) {
  if (!ofr_enter(group))
    refuse(group, id, code > OFFRAMP_OK && code <= OFFRAMP_INTERNAL ? code : OFFRAMP_INTERNAL, message);
  ofr_exit(group, OFFRAMP_OK, NULL, NULL);
}

static bool take_length(offramp_request* request, offramp_v1_SessionResponse* response) {
  const offramp_v1_OneSidedResult result = ofr_result_of(request, response);
  own_segment* own = segment_of(request);
  if (own) {
    own->info.bytes = result.length;
    own->info.created = result.created;
  }
  return true;
}

static offramp_code add(offramp_group* group, uint32_t id, size_t options_bytes, const offramp_segment_options* given,
                        bool collective, own_segment** made) {
  offramp_v1_OneSided* op = OP(add_segment, .segment = id, .collective = collective);
  offramp_segment_options options;
  segment* allocation = NULL;
  own_segment adding = {.stage = ADDING, .id = id, .serial = ++group->one_sided->last_serial};
  offramp_request* request;
  offramp_code code = ofr_read_struct(&options, sizeof options, given, options_bytes);
  if (!code) code = read_place(group, &options, &op->op.add_segment, &allocation);
  if ((adding.allocation = allocation)) {
    allocation->users++;
    adding.owns_allocation = !options.memory;
    adding.info.memory = options.memory ? options.memory : allocation->address;
  }
  if (code || (code = find_unused(group, made)) || (code = ofr_start_op(group, op, take_length, &request))) {
    forget(group->client, &adding);
    // Without a refusal, the other ranks would wait for this one.
    if (collective) refuse(group, id, code, offramp_error_message());
    return code;
  }
  own_segment* own = *made;
  *own = adding;
  request->number = own - group->one_sided->segments;
  request->one_sided.serial = own->serial;
  code = ofr_finish_op(request, NULL);
  if (own->serial != adding.serial) return code ? code : ofr_check_member(group);
  if (code)
    forget(group->client, own);
  else
    own->stage = collective ? CREATING : MADE;
  return code;
}

offramp_code offramp_segment_allocate_sized(offramp_group* group, uint32_t id, size_t options_bytes,
                                            const offramp_segment_options* options, offramp_segment_info* info) {
  own_segment* own;
  offramp_code code = ofr_enter(group);
  if (!code && !(code = add(group, id, options_bytes, options, false, &own)) && info) *info = own->info;
  return ofr_exit(group, code, NULL, NULL);
}

// A drop can be refused by the user's limit on calls. Any other failure means that the segment has already gone with
// its engine.
static bool take_drop(offramp_request* request, offramp_v1_SessionResponse* response) {
  own_segment* own = segment_of(request);
  const bool refused = response->which_body == offramp_v1_SessionResponse_error_tag &&
                       request->failure.code == OFFRAMP_RESOURCE_EXHAUSTED;
  // Fence now, because a later fence would no longer find this segment's memory.
  if (response->unfenced) request->fence(request);
  if (own && refused) own->stage = MADE;
  if (own && !refused) forget(request->client, own);
  request->one_sided.values[0] = !refused;
  return true;
}

static bool take_creation(offramp_request* request, offramp_v1_SessionResponse* response) {
  (void)response;
  own_segment* own = segment_of(request);
  const bool failed = request->failure.code && !ofr_is_repeatable(&request->failure);
  if (!failed || !own || own->stage != CREATING || request->group->left) return true;
  own->stage = DELETING;
  request->answered = take_drop;
  ofr_ask_op(request, OP(drop_segment, own->id));
  return false;
}

// The segment becomes MADE only when the caller learns of the success. Until then a repeat must wait, and not add the
// segment again.
static void finish_creation(offramp_request* request) {
  own_segment* own = segment_of(request);
  if (request->failure.code) return;
  if (!own || own->stage == DELETING) {
    ofr_set_failure(&request->failure, OFFRAMP_NOT_FOUND, "the segment was deleted as it was being created");
    return;
  }
  own->stage = MADE;
  if (request->one_sided.outputs[0]) *(offramp_segment_info*)request->one_sided.outputs[0] = own->info;
}

static offramp_code create(offramp_group* group, uint32_t id, size_t options_bytes,
                           const offramp_segment_options* options, int64_t timeout_ms, offramp_request** started) {
  offramp_v1_OneSided* op = OP(await_segment, .segment = id);
  own_segment* own = ofr_peek_segment(group, id);
  const bool repeated = own && own->stage == CREATING;
  offramp_code code = ofr_read_wait(timeout_ms, &op->op.await_segment.has_timeout_ms, &op->op.await_segment.timeout_ms);
  if (code && !repeated) refuse(group, id, code, offramp_error_message());
  if (!code && !repeated) code = add(group, id, options_bytes, options, true, &own);
  return code ? code : start_on(group, own, op, take_creation, started);
}

offramp_code offramp_segment_create_sized(offramp_group* group, uint32_t id, size_t options_bytes,
                                          const offramp_segment_options* options, int64_t timeout_ms,
                                          offramp_segment_info* info, offramp_request** request) {
  offramp_request* started = NULL;
  offramp_code code = ofr_enter(group);
  if (!code && !(code = create(group, id, options_bytes, options, timeout_ms, &started))) {
    started->finish = finish_creation;
    started->one_sided.outputs[0] = info;
  }
  return ofr_exit(group, code, started, request);
}

offramp_code offramp_segment_delete(offramp_group* group, uint32_t id) {
  own_segment* own;
  offramp_request* request;
  offramp_code code;
  if (!(code = ofr_enter(group)) && !(code = ofr_find_segment(group, id, &own)) &&
      !(code = start_on(group, own, OP(drop_segment, id), take_drop, &request))) {
    own->stage = DELETING;
    uint64_t gone[2];
    code = ofr_finish_op(request, gone);
    if (gone[0]) code = OFFRAMP_OK;
  }
  return ofr_exit(group, code, NULL, NULL);
}

offramp_code offramp_segment_describe(offramp_group* group, uint32_t id, offramp_segment_info* info) {
  own_segment* own;
  offramp_code code = ofr_enter(group);
  if (!code && !(code = ofr_find_segment(group, id, &own)) && info) *info = own->info;
  return ofr_exit(group, code, NULL, NULL);
}

offramp_code offramp_segment_register(offramp_group* group, uint32_t id, int32_t rank) {
  offramp_code code = ofr_enter(group);
  if (!code && !(code = ofr_check_rank(group, rank)))
    code = ofr_run_op(group, OP(register_segment, id, rank), NULL, NULL);
  return ofr_exit(group, code, NULL, NULL);
}

offramp_code offramp_segment_flush(offramp_group* group, uint32_t id) {
  offramp_code code = ofr_enter(group);
  if (!code) code = ofr_run_op(group, OP(flush_segment, id), NULL, NULL);
  return ofr_exit(group, code, NULL, NULL);
}

typedef struct {
  offramp_group* group;
  uint32_t segment;
  uint64_t offset;
  bool read;
} own_copy;

static offramp_code move_part(void* context, offramp_v1_Extent part, uint64_t position) {
  const own_copy* copy = context;
  offramp_v1_Piece piece = {true, {offramp_v1_LocalExtent_memory_tag, {part}}, copy->segment, copy->offset + position};
  offramp_v1_OneSided* op =
      OP(transfer, .rank = copy->group->rank, .read = copy->read, .pieces_count = 1, .pieces = &piece);
  return ofr_run_op(copy->group, op, NULL, NULL);
}

static offramp_code copy_own(own_copy copy, extent memory) {
  offramp_code code = ofr_enter(copy.group);
  if (!code && !(code = ofr_check_bytes(copy.group, copy.segment, copy.offset, memory.bytes))) {
    code = ofr_staged_copy(copy.group->client, memory, copy.read, move_part, &copy);
  }
  return ofr_exit(copy.group, code, NULL, NULL);
}

offramp_code offramp_segment_put(offramp_group* group, uint32_t id, uint64_t offset, const void* from, size_t bytes) {
  return copy_own((own_copy){group, id, offset, false}, (extent){from, bytes});
}

offramp_code offramp_segment_get(offramp_group* group, uint32_t id, uint64_t offset, void* into, size_t bytes) {
  return copy_own((own_copy){group, id, offset, true}, (extent){into, bytes});
}
