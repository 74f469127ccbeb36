// Conversions between JavaScript's values and the data plane's.
#pragma once

#include <napi.h>

#include <cmath>
#include <string>
#include <vector>

#include "../plane/events.h"
#include "../system/shared.h"

namespace offramp::binding {

using namespace plane;

inline uint64_t ToWhole(const Napi::Value& value) {
  const double number = value.As<Napi::Number>().DoubleValue();
  if (!(number >= 0 && number < 0x1p53) || number != std::floor(number)) {
    throw Napi::RangeError::New(value.Env(), "expected a whole number");
  }
  return number;
}

inline std::string ToText(const Napi::Value& value) { return value.As<Napi::String>(); }
inline bool ToFlag(const Napi::Value& value) { return value.As<Napi::Boolean>(); }

inline std::string ToBytes(const Napi::Value& value) {
  const auto bytes = value.As<Napi::Uint8Array>();
  return {reinterpret_cast<const char*>(bytes.Data()), bytes.ByteLength()};
}

template <typename Item, typename Convert>
std::vector<Item> ToList(const Napi::Value& value, Convert convert) {
  const auto array = value.As<Napi::Array>();
  std::vector<Item> items;
  for (uint32_t at = 0, count = array.Length(); at < count; at++) items.push_back(convert(array.Get(at)));
  return items;
}

template <typename Target>
Target& ToExternal(const Napi::Value& value) {
  return *value.As<Napi::External<Target>>().Data();
}

inline std::shared_ptr<const Program> ToProgram(const Napi::Value& words, const Napi::Value& peers) {
  const auto array = words.As<Napi::Float64Array>();
  return std::make_shared<Program>(array.Data(), array.ElementLength(), ToList<std::string>(peers, ToText));
}

inline Extent ToExtent(const Napi::Value& value) {
  const auto extent = value.As<Napi::Object>();
  return {ToWhole(extent["offset"]), ToWhole(extent["length"])};
}

inline Shape ToShape(const Napi::Value& value) {
  const auto it = value.As<Napi::Object>();
  return {ToBytes(it["refusal"]),     ToBytes(it["args"]),    ToBytes(it["summary"]),   ToBytes(it["addressing"]),
          ToFlag(it["pointToPoint"]), ToFlag(it["receives"]), ToFlag(it["hasInto"]),    ToFlag(it["inPlace"]),
          ToExtent(it["input"]),      ToExtent(it["output"]), ToWhole(it["timeoutMs"]), ToWhole(it["collective"]),
          ToWhole(it["bytes"])};
}

// A string_view becomes a Buffer, and a std::string becomes a string.
inline napi_value From(Napi::Env env, std::string_view bytes) {
  return Napi::Buffer<char>::Copy(env, bytes.data(), bytes.size());
}
inline napi_value From(Napi::Env env, const std::string& text) { return Napi::String::New(env, text); }
inline napi_value From(Napi::Env env, bool flag) { return Napi::Boolean::New(env, flag); }

template <typename Number, std::enable_if_t<std::is_arithmetic_v<Number>, int> = 0>
napi_value From(Napi::Env env, Number number) {
  return Napi::Number::New(env, static_cast<double>(number));
}

// The arguments alternate between names and values.
inline Napi::Object Fill(Napi::Object object) { return object; }
template <typename Value, typename... Rest>
Napi::Object Fill(Napi::Object object, const char* name, const Value& value, const Rest&... rest) {
  object.Set(name, From(object.Env(), value));
  return Fill(object, rest...);
}

template <typename... Fields>
Napi::Object Record(Napi::Env env, const Fields&... fields) {
  return Fill(Napi::Object::New(env), fields...);
}

inline napi_value From(Napi::Env env, const CloseInfo& it) {
  return Record(env, "reason", it.reason, "fenced", it.fenced, "exhausted", it.exhausted, "hungUp", it.hung_up,
                "badAddress", it.bad_address);
}
inline napi_value From(Napi::Env env, const Fault& it) {
  return Record(env, "cause", int{it.cause}, "message", it.message, "buffer", it.buffer, "peer", it.peer, "link",
                it.link);
}
inline napi_value From(Napi::Env env, const Ticket& it) {
  return Record(env, "rank", it.rank, "ticket", it.ticket, "link", it.link);
}
inline napi_value From(Napi::Env env, const LaneState& it) {
  return Record(env, "group", it.group, "admitted", it.admitted, "sequence", it.sequence, "next", it.next, "pending",
                it.pending, "refusals", it.refusals, "ofUser", it.of_user);
}
inline napi_value From(Napi::Env env, const RankArguments& it) {
  return Record(env, "encoded", std::string_view(it.encoded), "inPlace", it.in_place);
}

template <typename Item, typename Convert>
Napi::Array FromList(Napi::Env env, const std::vector<Item>& items, Convert convert) {
  Napi::Array array = Napi::Array::New(env, items.size());
  for (uint32_t at = 0; at < items.size(); at++) array.Set(at, convert(items[at]));
  return array;
}

template <typename Item>
napi_value From(Napi::Env env, const std::vector<Item>& items) {
  return FromList(env, items, [env](const Item& item) { return From(env, item); });
}

}  // namespace offramp::binding
