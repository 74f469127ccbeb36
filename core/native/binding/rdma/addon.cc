// Hands the rdma link to the data plane's addon, by way of JavaScript; see ../../rdma.ts.
#include <napi.h>

#include "../../plane/transports/rdma/rdma.h"

static Napi::Object Init(Napi::Env env, Napi::Object exports) {
  using namespace offramp::plane;
  static RdmaMaker maker{MakeRdmaLink, MakeRdmaLane};
  exports["missing"] = WhyNoVerbs();
  exports["maker"] = Napi::External<RdmaMaker>::New(env, &maker);
  return exports;
}

NODE_API_MODULE(rdma, Init)
