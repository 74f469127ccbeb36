// Gloo's calls all block, so a second thread makes those that are to overlap, as in PyTorch. Started by mpirun.
#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/broadcast.h>
#include <gloo/math.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/tcp/device.h>

#include <cstdlib>
#include <future>

#include "library.h"

namespace {

using Fold = void (*)(void*, const void*, const void*, size_t);

struct Gloo : Library {
  Gloo() {
    rank = std::atoi(std::getenv("OMPI_COMM_WORLD_RANK"));
    size = std::atoi(std::getenv("OMPI_COMM_WORLD_SIZE"));
    gloo::transport::tcp::attr address;
    address.iface = std::getenv("GLOO_INTERFACE");
    auto device = gloo::transport::tcp::CreateDevice(address);
    gloo::rendezvous::FileStore store(std::getenv("GLOO_STORE"));
    context = std::make_shared<gloo::rendezvous::Context>(rank, size);
    context->connectFullMesh(store, device);
  }

  void Start(const Call& call) override {
    running = std::async(std::launch::async, [this, call] { Block(call); });
  }
  void Wait() override { running.get(); }
  double Max(double value) override { return Allreduce(&value, 1, gloo::max<double>), value; }
  double Sum(double value) override { return Allreduce(&value, 1, gloo::sum<double>), value; }

  bool Block(const Call& call) override {
    if (call.collective == Collective::kAllreduce) {
      Allreduce(call.output, call.count, gloo::sum<float>);
    } else if (call.collective == Collective::kAlltoall) {
      gloo::AlltoallOptions options(context);
      options.setInput(call.input, call.count);
      options.setOutput(call.output, call.count);
      gloo::alltoall(options);
    } else if (call.collective == Collective::kAllgather) {
      gloo::AllgatherOptions options(context);
      options.setInput(call.input, call.count / size);
      options.setOutput(call.output, call.count);
      gloo::allgather(options);
    } else {
      gloo::BroadcastOptions options(context);
      options.setOutput(call.output, call.count);
      options.setRoot(0);
      gloo::broadcast(options);
    }
    return true;
  }

  template <typename Element>
  void Allreduce(Element* data, size_t count, Fold fold) {
    gloo::AllreduceOptions options(context);
    options.setOutput(data, count);
    options.setReduceFunction(fold);
    gloo::allreduce(options);
  }

  std::shared_ptr<gloo::rendezvous::Context> context;
  std::future<void> running;
};

}  // namespace

std::unique_ptr<Library> Open() { return std::make_unique<Gloo>(); }
