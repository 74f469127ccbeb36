// The offramp_pool_* functions, which need no group.
#include <inttypes.h>
#include <pb_decode.h>
#include <pb_encode.h>

#include "../arguments.h"
#include "../session/request.h"
#include "../session/wait.h"
#include "offramp/v1/pool.pb.h"
#include "staged-copy.h"

// The fields of SegmentsListResponse. It is read here, as nanopb's lists are too short for several full pools.
enum { POOLS_TAG = 1, SEGMENTS_TAG };

#define CALL(number, kind, ...) \
  (&(offramp_v1_PoolCall){.copy = number, .which_op = offramp_v1_PoolCall_##kind##_tag, .op.kind = __VA_ARGS__})

static const char* keep_text(char** room, span text) {
  char* kept = *room;
  if (text.size > 0) memcpy(kept, text.data, text.size);
  kept[text.size] = 0;
  *room += text.size + 1;
  return kept;
}

static bool read_status(pb_istream_t* stream, offramp_pool_status* into, char** text) {
  offramp_v1_PoolStatus read = {0};
  if (!pb_decode_ex(stream, offramp_v1_PoolStatus_fields, &read, PB_DECODE_NOINIT | PB_DECODE_DELIMITED)) return false;
  *into = (offramp_pool_status){.used_bytes = read.used_bytes,
                                .free_bytes = read.free_bytes,
                                .segments = read.segments,
                                .connections = read.connections,
                                .persistent = read.persistent};
  into->dpu = keep_text(text, read.dpu);
  into->path = keep_text(text, read.path);
  into->medium = keep_text(text, read.medium);
  into->error = keep_text(text, read.error);
  return true;
}

static bool read_segment(pb_istream_t* stream, offramp_named_segment* into, char** text) {
  offramp_v1_NamedSegment read = {0};
  if (!pb_decode_ex(stream, offramp_v1_NamedSegment_fields, &read, PB_DECODE_NOINIT | PB_DECODE_DELIMITED))
    return false;
  *into = (offramp_named_segment){.bytes = read.length, .created_ms = read.created_ms, .connections = read.connections};
  into->name = keep_text(text, read.name);
  into->user = keep_text(text, read.user);
  into->dpu = keep_text(text, read.dpu);
  return true;
}

// If `text` is NULL, this only counts the entries.
static bool read_listing(span encoded, offramp_pool_listing* into, char* text) {
  pb_istream_t stream = pb_istream_from_buffer(encoded.data, encoded.size);
  pb_wire_type_t type;
  uint32_t tag;
  bool over = false, good = true;
  while (good && pb_decode_tag(&stream, &type, &tag, &over)) {
    if (text && tag == POOLS_TAG)
      good = read_status(&stream, into->pools + into->pool_count, &text);
    else if (text && tag == SEGMENTS_TAG)
      good = read_segment(&stream, into->segments + into->segment_count, &text);
    else
      good = (tag > SEGMENTS_TAG || type == PB_WT_STRING) && pb_skip_field(&stream, type);
    into->pool_count += tag == POOLS_TAG;
    into->segment_count += tag == SEGMENTS_TAG;
  }
  return over;
}

// The listing is one malloc block. Its strings take at most the message's length, plus a NUL for each.
static bool take_listing(offramp_request* request, offramp_v1_SessionResponse* response) {
  if (request->failure.code) return true;
  const span encoded = response->body.pool;
  offramp_pool_listing counts = {0};
  read_listing(encoded, &counts, NULL);
  offramp_pool_listing* made = malloc(sizeof *made + counts.pool_count * (sizeof *made->pools + 4) +
                                      counts.segment_count * (sizeof *made->segments + 3) + encoded.size);
  if (made) {
    *made = (offramp_pool_listing){.pools = (offramp_pool_status*)(made + 1)};
    made->segments = (offramp_named_segment*)(made->pools + counts.pool_count);
    if (read_listing(encoded, made, (char*)(made->segments + counts.segment_count))) {
      *(offramp_pool_listing**)request->one_sided.outputs[0] = made;
      return true;
    }
  }
  ofr_set_failure(&request->failure, made ? OFFRAMP_INTERNAL : OFFRAMP_RESOURCE_EXHAUSTED,
                  made ? "the agent's answer cannot be decoded" : "this process is out of memory");
  free(made);
  return true;
}

// If the session has ended, returns NULL and sets this thread's error.
static offramp_request* start(offramp_client* client, const offramp_v1_PoolCall* call) {
  uint8_t bytes[3 * MAX_TEXT_BYTES];
  pb_ostream_t stream = pb_ostream_from_buffer(bytes, sizeof bytes);
  pb_encode(&stream, offramp_v1_PoolCall_fields, call);
  offramp_request* request = ofr_new_request(client, NULL);
  if (request) ofr_ask(request, NULL, MESSAGE(pool, bytes, stream.bytes_written));
  return request;
}

// Pass NULL as `listing` to discard the response.
static offramp_code ask(offramp_client* client, const offramp_v1_PoolCall* call, offramp_pool_listing** listing) {
  offramp_request* request = start(client, call);
  if (!request) return ofr_last_code();
  request->answered = listing ? take_listing : NULL;
  request->one_sided.outputs[0] = listing;
  return ofr_finish_op(request, NULL);
}

// Takes the lock, even if it fails.
static offramp_code enter(offramp_client* client, const char* dpu, const char* name, offramp_v1_SegmentKey* key) {
  lock(client);
  *key = (offramp_v1_SegmentKey){.name = ofr_text(name), .dpu = ofr_text(dpu)};
  if (key->dpu.size > MAX_TEXT_BYTES) return ofr_invalid("the DPU's name is too long");
  return key->name.size > MAX_TEXT_BYTES ? ofr_invalid("the segment's name is too long") : OFFRAMP_OK;
}

offramp_code offramp_pool_list(offramp_client* client, const char* dpu, offramp_pool_listing** listing) {
  offramp_v1_SegmentKey key;
  *listing = NULL;
  offramp_code code = enter(client, dpu, NULL, &key);
  if (!code) code = ask(client, CALL(0, list, {key.dpu}), listing);
  ofr_flush_and_unlock(client);
  return code;
}

void offramp_pool_free_listing(offramp_pool_listing* listing) { free(listing); }

offramp_code offramp_pool_remove(offramp_client* client, const char* dpu, const char* name) {
  offramp_v1_SegmentKey key;
  offramp_code code = enter(client, dpu, name, &key);
  if (!code) code = ask(client, CALL(0, remove, key), NULL);
  ofr_flush_and_unlock(client);
  return code;
}

typedef struct {
  offramp_client* client;
  uint32_t number;
} pool_copy;

static offramp_code move_part(void* context, offramp_v1_Extent part, uint64_t position) {
  (void)position;
  const pool_copy* copy = context;
  return ask(copy->client, CALL(copy->number, move, {part.segment, part.offset, part.length}), NULL);
}

// Commits the copy, or abandons it after a failure. It waits in both cases, so that abandoned space is free on return.
// The first failure is the one reported.
static offramp_code end(const pool_copy* copy, offramp_code code) {
  if (!code) return ask(copy->client, CALL(copy->number, commit, true), NULL);
  offramp_request* request = copy->client->ended.code ? NULL : start(copy->client, CALL(copy->number, commit, false));
  if (request) {
    ofr_sleep_for(request);
    ofr_free_request(request);
  }
  return code;
}

offramp_code offramp_pool_put(offramp_client* client, const char* dpu, const char* name, const void* from,
                              size_t bytes) {
  offramp_v1_SegmentKey key;
  offramp_code code = enter(client, dpu, name, &key);
  pool_copy copy = {client, ++client->last_number};
  if (!code && !(code = ofr_check_offset(0, bytes)) &&
      !(code = ask(client, CALL(copy.number, begin, {true, key, true, bytes}), NULL))) {
    code = end(&copy, ofr_staged_copy(client, (extent){from, bytes}, false, move_part, &copy));
  }
  ofr_flush_and_unlock(client);
  return code;
}

static offramp_code fill(pool_copy* copy, const offramp_pool_listing* found, extent room, uint64_t* bytes) {
  if (found->segment_count != 1) return ofr_fail(OFFRAMP_INTERNAL, "the agent answered with no segment");
  const uint64_t length = found->segments[0].bytes;
  if (bytes) *bytes = length;
  if (length > room.bytes) {
    return ofr_invalid("the segment has %" PRIu64 " bytes, and there is room for only %zu", length, room.bytes);
  }
  return ofr_staged_copy(copy->client, (extent){room.start, length}, true, move_part, copy);
}

offramp_code offramp_pool_get(offramp_client* client, const char* dpu, const char* name, void* into, size_t room,
                              uint64_t* bytes) {
  offramp_v1_SegmentKey key;
  offramp_pool_listing* found = NULL;
  offramp_code code = enter(client, dpu, name, &key);
  pool_copy copy = {client, ++client->last_number};
  if (!code && !(code = ask(client, CALL(copy.number, begin, {.has_key = true, .key = key}), &found))) {
    code = end(&copy, fill(&copy, found, (extent){into, room}, bytes));
  }
  free(found);
  ofr_flush_and_unlock(client);
  return code;
}
