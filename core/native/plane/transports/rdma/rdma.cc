#include "rdma.h"

#include "grants.h"
#include "library.h"
#include "transport.h"

namespace offramp::plane {
namespace rdma {
namespace {

class RdmaLink final : public Link {
 public:
  explicit RdmaLink(uint8_t traffic_class) : traffic_class_(traffic_class) {}

  std::unique_ptr<Transport> Open(TransportParams params) override {
    // A secondary connection's socket may belong to another device, but its queue pair must be in the primary's
    // protection domain.
    if (params.stripe == 0) {
      local_ = Address::Local(params.socket.get());
      remote_ = Address::Remote(params.socket.get());
    }
    return std::make_unique<RdmaTransport>(params, [this] { return Path{OpenDomain(), remote_, traffic_class_}; });
  }
  bool NeedsSecondaries() const override { return true; }

  Remote Grant(uint32_t id, const Region& region) override { return grants_.Add(OpenDomain(), id, region); }
  void Prepare(uint32_t id, const Region& region) override { Grant(id, region); }
  void Revoke(uint32_t id) override { grants_.Remove(id); }

  void RevokeAll() override {
    grants_.Close();
    std::lock_guard lock(mutex_);
    domain_.reset();
  }

 private:
  // The domain opens at first use, when a failure can be reported to the other side.
  std::shared_ptr<Domain> OpenDomain() {
    std::lock_guard lock(mutex_);
    if (domain_) return domain_;
    const auto domain = std::make_shared<Domain>(local_);
    // Groups may hold a closed link for a long time, so a closed link must not keep the device's objects.
    if (!closed.load(std::memory_order_relaxed)) domain_ = domain;
    return domain;
  }

  const uint8_t traffic_class_;
  // Set before any other thread knows of the link.
  Address local_, remote_;
  std::mutex mutex_;
  std::shared_ptr<Domain> domain_;
  Grants grants_;
};

}  // namespace
}  // namespace rdma

std::string WhyNoVerbs() { return rdma::Lib().error; }

std::shared_ptr<Link> MakeRdmaLink(uint8_t traffic_class) { return std::make_shared<rdma::RdmaLink>(traffic_class); }

}  // namespace offramp::plane
