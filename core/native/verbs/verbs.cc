#include "verbs.h"

#include <dlfcn.h>
#include <netdb.h>

#include <cstring>

namespace offramp {
namespace {

Library Load() {
  Library library{};
  void* handle;
  const auto found = [&](void* pointer) {
    if (pointer == nullptr && library.error.empty()) library.error = dlerror();
    return pointer;
  };
#define OFFRAMP_FIND(name) library.name = reinterpret_cast<decltype(library.name)>(found(dlsym(handle, #name)));
  if (!(handle = found(dlopen("libibverbs.so.1", RTLD_NOW)))) return library;
  OFFRAMP_VERBS(OFFRAMP_FIND)
  if (!(handle = found(dlopen("librdmacm.so.1", RTLD_NOW)))) return library;
  OFFRAMP_CM(OFFRAMP_FIND)
  return library;
}

}  // namespace

const Library& Lib() {
  static const Library library = Load();
  return library;
}

void Check(Napi::Env env, const char* call, bool ok) {
  if (ok) return;
  const int code = errno;
  Napi::Error error = Napi::Error::New(env, std::string(call) + ": " + std::strerror(code));
  error.Set("errno", Napi::Number::New(env, -code));
  throw error;
}

sockaddr_storage ToAddress(const Napi::Value& ip, uint32_t port) {
  const std::string text = ip.As<Napi::String>();
  addrinfo hints{}, *found;
  hints.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
  if (getaddrinfo(text.c_str(), std::to_string(port).c_str(), &hints, &found) != 0) {
    throw Napi::RangeError::New(ip.Env(), "not an IP address: " + text);
  }
  sockaddr_storage address{};
  std::memcpy(&address, found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
  return address;
}

}  // namespace offramp

static Napi::Object Init(Napi::Env env, Napi::Object exports) {
  if (!offramp::Lib().error.empty()) {
    exports["missing"] = offramp::Lib().error;
    return exports;
  }
  offramp::ExportDomain(env, exports);
  offramp::ExportConnection(env, exports);
  return exports;
}

NODE_API_MODULE(verbs, Init)
