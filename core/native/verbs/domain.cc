// A protection domain, on the device that has an IP address, and the memory that is registered in it.
#include <sys/mman.h>

#include "verbs.h"

namespace offramp {
namespace {

class Domain : public Napi::ObjectWrap<Domain> {
 public:
  explicit Domain(const Napi::CallbackInfo& info) : ObjectWrap(info), protection_(std::make_shared<Protection>()) {
    const Napi::Env env = info.Env();
    protection_->address = ToAddress(info[0], 0);
    rdma_cm_id* id;
    Check(env, "rdma_create_id", Lib().rdma_create_id(nullptr, &id, nullptr, RDMA_PS_TCP) == 0);
    protection_->anchor.reset(id);
    Check(env, "rdma_bind_addr", Lib().rdma_bind_addr(id, Raw(protection_->address)) == 0);
    // A loopback address binds, but to no device.
    errno = ENODEV;
    Check(env, "rdma_bind_addr", id->verbs != nullptr);
    protection_->pd.reset(Lib().ibv_alloc_pd(id->verbs));
    Check(env, "ibv_alloc_pd", protection_->pd != nullptr);
  }

  const std::shared_ptr<Protection>& Open(Napi::Env env) const {
    if (!protection_) throw Napi::Error::New(env, "the protection domain is closed");
    return protection_;
  }

  Napi::Value Register(const Napi::CallbackInfo& info) {
    Protection& protection = *Open(info.Env());
    void* start = info[0].As<Napi::Uint8Array>().Data();
    const size_t length = ToU64(info[1]);
    const bool remote = info[3].ToBoolean();
    const int access = IBV_ACCESS_LOCAL_WRITE | (remote ? IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE : 0);
    // Before Linux 5.12, a fork would leave the device with the child's copy of a private page.
    madvise(start, length, MADV_DONTFORK);
    ibv_mr* region = Lib().ibv_reg_mr_iova(protection.pd.get(), start, length, ToU64(info[2]), access);
    Check(info.Env(), "ibv_reg_mr", region != nullptr);
    const uint32_t key = remote ? region->rkey : region->lkey;
    protection.regions[key].reset(region);
    return Napi::Number::New(info.Env(), key);
  }

  void Deregister(const Napi::CallbackInfo& info) {
    if (protection_) protection_->regions.erase(ToU32(info[0]));
  }

  void Close(const Napi::CallbackInfo&) {
    if (protection_) protection_->regions.clear();
    protection_.reset();
  }

 private:
  std::shared_ptr<Protection> protection_;
};

}  // namespace

std::shared_ptr<Protection> ProtectionOf(const Napi::Value& domain) {
  return Domain::Unwrap(domain.As<Napi::Object>())->Open(domain.Env());
}

void ExportDomain(Napi::Env env, Napi::Object exports) {
  exports["Domain"] = Domain::DefineClass(
      env, "Domain",
      {Domain::InstanceMethod<&Domain::Register>("register"), Domain::InstanceMethod<&Domain::Deregister>("deregister"),
       Domain::InstanceMethod<&Domain::Close>("close")});
}

}  // namespace offramp
