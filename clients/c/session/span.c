#include <pb_decode.h>
#include <pb_encode.h>

#include "protocol.h"

static bool encode_counts(pb_ostream_t* stream, const span* counts) {
  for (size_t at = 0; at < counts->size; at++) {
    if (!pb_encode_varint(stream, ((const uint64_t*)counts->data)[at])) return false;
  }
  return true;
}

// nanopb calls this for each span, with one of the two streams.
bool ofr_code_span(pb_istream_t* in, pb_ostream_t* out, const pb_field_t* field) {
  span* value = field->pData;
  if (in) {
    *value = (span){in->state, in->bytes_left};
    return pb_read(in, NULL, in->bytes_left);
  }
  if (value->size == 0) return true;
  if (!pb_encode_tag(out, PB_WT_STRING, field->tag)) return false;
  if (PB_HTYPE(field->type) != PB_HTYPE_REPEATED) return pb_encode_string(out, value->data, value->size);
  pb_ostream_t sizing = PB_OSTREAM_SIZING;
  return encode_counts(&sizing, value) && pb_encode_varint(out, sizing.bytes_written) && encode_counts(out, value);
}
