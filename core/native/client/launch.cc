// The library's launcher detection, on the caller's environment: a worker thread has its own.
#include <string>
#include <vector>

#include "library.h"

namespace offramp::client {
namespace {

constexpr size_t kLaunchTextBytes = 4096;

// Makes the library read these variables while this object exists.
class Environment {
 public:
  explicit Environment(const Napi::Value& value) {
    const auto entries = value.As<Napi::Array>();
    for (uint32_t at = 0; at < entries.Length(); at++) texts_.push_back(entries.Get(at).As<Napi::String>());
    for (const std::string& text : texts_) pointers_.push_back(text.c_str());
    pointers_.push_back(nullptr);
    ofr_use_environment(pointers_.data());
  }
  ~Environment() { ofr_use_environment(nullptr); }

 private:
  std::vector<std::string> texts_;
  std::vector<const char*> pointers_;
};

template <bool kRank>
Napi::Value ReadNumber(const Napi::CallbackInfo& info) {
  const Environment environment(info[0]);
  if (!ofr_is_launched()) return info.Env().Undefined();
  int32_t number;
  Check(info.Env(), ofr_read_rank(kRank ? &number : nullptr, kRank ? nullptr : &number));
  return Napi::Number::New(info.Env(), number);
}

Napi::Value ReadJob(const Napi::CallbackInfo& info) {
  const Environment environment(info[0]);
  char job[kLaunchTextBytes];
  Check(info.Env(), ofr_read_job(info[1].As<Napi::String>().Utf8Value().c_str(), job, sizeof job));
  return Napi::String::New(info.Env(), job);
}

Napi::Value ReadRendezvous(const Napi::CallbackInfo& info) {
  const Environment environment(info[0]);
  char rendezvous[kLaunchTextBytes];
  ofr_read_rendezvous(rendezvous, sizeof rendezvous);
  return Napi::String::New(info.Env(), rendezvous);
}

}  // namespace

void ExportLaunch(Napi::Env env, Napi::Object exports) {
  exports["readRank"] = Napi::Function::New<ReadNumber<true>>(env);
  exports["readSize"] = Napi::Function::New<ReadNumber<false>>(env);
  exports["readJob"] = Napi::Function::New<ReadJob>(env);
  exports["readRendezvous"] = Napi::Function::New<ReadRendezvous>(env);
}

}  // namespace offramp::client
