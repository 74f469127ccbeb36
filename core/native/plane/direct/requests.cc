#include "requests.h"

#include "../util/protobuf.h"

namespace offramp::plane {
namespace {

// Side, in proto/offramp/v1/common.proto.
constexpr uint64_t kSideDpu = 2;
constexpr uint64_t kMaxNumber = (uint64_t{1} << 53) - 1;

uint64_t Bounded(uint64_t number) {
  if (number > kMaxNumber) throw ProtocolError("a number of 2^53 or more");
  return number;
}

Submit::Operand ReadPointer(std::string_view bytes) {
  Submit::Operand pointer{Remote{}, 0, {}};
  for (Fields field(bytes); field.Next();) {
    if (field.number == 1) pointer.remote->key = field.value;
    if (field.number == 2) pointer.remote->offset = Bounded(field.value);
    if (field.number == 3) pointer.length = Bounded(field.value);
  }
  return pointer;
}

Submit::Operand ReadOperand(std::string_view bytes) {
  Submit::Operand operand;
  for (Fields field(bytes); field.Next();) {
    if (field.number < 2 || field.number > 4) throw ProtocolError("a buffer that is neither inline nor a pointer");
    if (field.number == 2) operand = {{}, field.bytes.size(), field.bytes};
    if (field.number == 3) operand = {{}, Bounded(field.value), {}};
    if (field.number == 4) operand = ReadPointer(field.bytes);
  }
  return operand;
}

// Writes the operand with only its length, as `zeros` or as a pointer.
void PutLength(std::string& shape, int number, const Submit::Operand& operand) {
  std::string length, pointer;
  PutVarint(length, 3 << 3 | kVarint);
  PutVarint(length, operand.length);
  if (operand.remote) PutBytes(pointer, 4, length);
  PutBytes(shape, number, operand.remote ? pointer : length);
}

void ReadCall(std::string_view bytes, Request& request) {
  std::string rest;
  bool has_into = false;
  for (Fields field(bytes); field.Next();) {
    // TypeScript would drop the high bits, and mistake the field for one of those below.
    if (field.number >> 29) throw ProtocolError("a field of no possible number");
    if (field.number == 1) {
      request.group = field.value;
    } else if (field.number == 2) {
      request.sequence = Bounded(field.value);
    } else if (field.number == 7 || field.number == 8) {
      (field.number == 7 ? request.buffer : request.into) = ReadOperand(field.bytes);
      has_into |= field.number == 8;
    } else {
      rest += field.encoded();
    }
  }
  PutNumber(request.shape, 1, Bounded(request.group));
  PutLength(request.shape, 7, request.buffer);
  if (has_into) PutLength(request.shape, 8, request.into);
  request.shape += rest;
}

std::string WriteResponse(uint64_t id, int number, std::string_view body) {
  std::string response = WriteAcknowledgement(id);
  PutBytes(response, number, body);
  return response;
}

}  // namespace

Request Request::Read(std::string_view bytes) {
  Request request;
  uint64_t kind = 0;
  std::string_view body;
  for (Fields field(bytes); field.Next();) {
    if (field.number == 1) {
      request.id = Bounded(field.value);
    } else {
      kind = field.number;
      body = field.bytes;
    }
  }
  if (request.id == 0) throw ProtocolError("a request with no id");
  if (kind != kCall && kind != kCancel && kind != kPing) throw ProtocolError("a request that only a host can answer");
  request.kind = Body(kind);
  if (kind == kCall) ReadCall(body, request);
  for (Fields field(kind == kCancel ? body : ""); field.Next();) request.cancelled = field.value;
  return request;
}

std::string WriteAcknowledgement(uint64_t id) {
  std::string response;
  PutNumber(response, 1, id);
  return response;
}

std::string WriteError(uint64_t id, std::string_view failure) { return WriteResponse(id, 2, failure); }

std::string WriteFailure(uint64_t code, std::string_view message) {
  std::string failure;
  PutNumber(failure, 1, code);
  PutBytes(failure, 2, message);
  return failure;
}

std::string WriteResult(uint64_t id, const Complete& complete, Extent output) {
  std::string result;
  PutNumber(result, 1, kSideDpu);
  if (!complete.output.empty()) PutBytes(result, 2, complete.output);
  PutBytes(result, 3, complete.algorithm);
  PutNumber(result, 4, complete.sender);
  PutNumber(result, 5, output.offset);
  PutNumber(result, 6, output.length);
  return WriteResponse(id, 3, result);
}

uint64_t CodeOf(std::string_view failure) {
  for (Fields field(failure); field.Next();) {
    if (field.number == 1) return field.value;
  }
  return 0;
}

}  // namespace offramp::plane
