// Exposes the kernels to JavaScript, and checks every argument.
#include <napi.h>

#include <string>

#include "kernels.h"

namespace offramp {
namespace {

const Kernels& kernels = FastestKernels();

uint32_t ReadInteger(Napi::Value value, const char* name, uint32_t least, uint32_t most) {
  double number;
  if (napi_get_value_double(value.Env(), value, &number) != napi_ok) {
    throw Napi::TypeError::New(value.Env(), std::string(name) + " must be a number");
  }
  if (number >= least && number <= most && number == static_cast<uint32_t>(number)) return number;
  throw Napi::RangeError::New(value.Env(), std::string(name) + " must be an integer from " + std::to_string(least) +
                                               " to " + std::to_string(most) + ", not " + value.ToString().Utf8Value());
}

bool ReadBoolean(Napi::Value value, const char* name) {
  bool flag;
  if (napi_get_value_bool(value.Env(), value, &flag) == napi_ok) return flag;
  throw Napi::TypeError::New(value.Env(), std::string(name) + " must be a boolean");
}

size_t ReadCount(Napi::Value value) { return ReadInteger(value, "count", 0, UINT32_MAX); }

Type ReadType(Napi::Value value) { return Type(ReadInteger(value, "type", 1, kLastType)); }

Op ReadOp(Napi::Value value, Type type, size_t count) {
  const uint32_t number = ReadInteger(value, "op", 0, uint32_t(Op::kMaxloc));
  // The API defines an unspecified op as a sum.
  const Op op = number == 0 ? Op::kSum : Op(number);
  if (IsIntegerOp(op) && IsFloat(type)) {
    throw Napi::RangeError::New(value.Env(), "bitwise and logical ops need an integer type");
  }
  if (IsPairOp(op) && count % 2 != 0) {
    throw Napi::RangeError::New(value.Env(), "minloc and maxloc need an even count, not " + std::to_string(count));
  }
  return op;
}

// A detached array has no length, so it is refused here too.
uint8_t* ReadArray(Napi::Value value, const char* name, size_t needed_bytes) {
  napi_typedarray_type kind;
  size_t length;
  void* data;
  const napi_status status = napi_get_typedarray_info(value.Env(), value, &kind, &length, &data, nullptr, nullptr);
  if (status != napi_ok || kind != napi_uint8_array) {
    throw Napi::TypeError::New(value.Env(), std::string(name) + " must be a Uint8Array");
  }
  if (length >= needed_bytes) return static_cast<uint8_t*>(data);
  throw Napi::RangeError::New(value.Env(), std::string(name) + " holds " + std::to_string(length) +
                                               " bytes, and the count needs " + std::to_string(needed_bytes));
}

void Widen(const Napi::CallbackInfo& info) {
  const size_t count = ReadCount(info[1]);
  const Type type = ReadType(info[2]);
  const Op op = ReadOp(info[3], type, count);
  kernels.widen(ReadArray(info[0], "slot", count * AccumulatorBytes(type, op)), count, type, op);
}

void Reduce(const Napi::CallbackInfo& info) {
  const size_t count = ReadCount(info[2]);
  const Type type = ReadType(info[3]);
  const Op op = ReadOp(info[4], type, count);
  const bool partial = ReadBoolean(info[5], "partial");
  const size_t accumulator_bytes = count * AccumulatorBytes(type, op);
  const size_t source_bytes = partial ? accumulator_bytes : count * RawBytes(type);
  uint8_t* accumulator = ReadArray(info[0], "accumulator", accumulator_bytes);
  const uint8_t* source = ReadArray(info[1], "source", source_bytes);
  // With overlapping arrays, the result would depend on the vector width.
  const auto to = reinterpret_cast<uintptr_t>(accumulator), from = reinterpret_cast<uintptr_t>(source);
  if (to < from + source_bytes && from < to + accumulator_bytes) {
    throw Napi::RangeError::New(info.Env(), "accumulator and source overlap");
  }
  kernels.reduce(accumulator, source, count, type, op, partial);
}

void Finish(const Napi::CallbackInfo& info) {
  const size_t count = ReadCount(info[1]);
  const Type type = ReadType(info[2]);
  const Op op = ReadOp(info[3], type, count);
  // An f32 holds every integer up to 2^24.
  const uint32_t ranks = ReadInteger(info[4], "ranks", 1, 1 << 24);
  kernels.finish(ReadArray(info[0], "slot", count * AccumulatorBytes(type, op)), count, type, op, ranks);
}

Napi::Object Init(Napi::Env env, Napi::Object exports) {
  exports.Set("widen", Napi::Function::New<Widen>(env, "widen"));
  exports.Set("reduce", Napi::Function::New<Reduce>(env, "reduce"));
  exports.Set("finish", Napi::Function::New<Finish>(env, "finish"));
  exports.Set("table", Napi::External<Kernels>::New(env, const_cast<Kernels*>(&kernels)));
  return exports;
}

}  // namespace

NODE_API_MODULE(kernels, Init)

}  // namespace offramp
