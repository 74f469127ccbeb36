#include "library.h"

static Napi::Object Init(Napi::Env env, Napi::Object exports) {
  offramp::client::ExportClient(env, exports);
  offramp::client::ExportLaunch(env, exports);
  return exports;
}

NODE_API_MODULE(client, Init)
