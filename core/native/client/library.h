// libofframp, for C++ under Node. See ../client.ts for each function's contract.
#pragma once

#include <napi.h>

extern "C" {
#include "embedding.h"
#include "launcher/launcher.h"

// Declared here because errors.h does not compile as C++.
offramp_code ofr_last_code(void);
}

namespace offramp::client {

void ExportClient(Napi::Env env, Napi::Object exports);
void ExportLaunch(Napi::Env env, Napi::Object exports);

// This thread's last error, as a Failure of common/api.ts.
inline Napi::Object LastFailure(Napi::Env env, offramp_code code) {
  size_t count;
  const uint32_t* const blamed = offramp_error_ranks(&count);
  Napi::Array ranks = Napi::Array::New(env, count);
  for (uint32_t at = 0; at < count; at++) ranks[at] = blamed[at];
  Napi::Object failure = Napi::Object::New(env);
  failure["code"] = static_cast<int>(code);
  failure["message"] = offramp_error_message();
  failure["ranks"] = ranks;
  return failure;
}

inline void Check(Napi::Env env, offramp_code code) {
  if (code == OFFRAMP_OK) return;
  Napi::Error error = Napi::Error::New(env, offramp_error_message());
  error.Set("failure", LastFailure(env, code));
  throw error;
}

}  // namespace offramp::client
