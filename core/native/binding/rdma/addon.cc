// Hands the rdma link to the data plane's addon, by way of JavaScript; see ../../rdma.ts.
#include <napi.h>

#include "../../plane/transports/rdma/rdma.h"

static Napi::Object Init(Napi::Env env, Napi::Object exports) {
  using namespace offramp::plane;
  static RdmaFactory factory{MakeRdmaLink, MakeRdmaLane};
  exports["missing"] = WhyNoVerbs();
  exports["factory"] = Napi::External<RdmaFactory>::New(env, &factory);
  return exports;
}

NODE_API_MODULE(rdma, Init)
