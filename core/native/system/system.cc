#include "system.h"

#include <cmath>
#include <cstring>

namespace offramp {

Napi::Error SystemError(Napi::Env env, const std::string& call, int error) {
  Napi::Error result = Napi::Error::New(env, call + ": " + std::strerror(error));
  result.Set("errno", Napi::Number::New(env, -error));
  return result;
}

int ToInt(const Napi::Value& value) { return value.As<Napi::Number>().Int32Value(); }

size_t ToSize(const Napi::Value& value) {
  const double number = value.As<Napi::Number>().DoubleValue();
  if (!(number >= 0 && number < 0x1p53) || number != std::floor(number)) {
    throw Napi::RangeError::New(value.Env(), "expected a whole number of bytes");
  }
  return static_cast<size_t>(number);
}

}  // namespace offramp

static Napi::Object Init(Napi::Env env, Napi::Object exports) {
  offramp::ExportFiles(env, exports);
  offramp::ExportMemory(env, exports);
  offramp::ExportNotify(env, exports);
  offramp::ExportPeers(env, exports);
  offramp::ExportScheduling(env, exports);
  offramp::ExportSockets(env, exports);
  offramp::ExportWatch(env, exports);
  return exports;
}

NODE_API_MODULE(system, Init)
