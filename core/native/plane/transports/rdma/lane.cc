// A direct lane over the rdma link. After the rank's first message, each stripe listens and sends an invitation on the
// primary connection. The rank connects to all stripes during its join, because later it may be computing. A broken
// connection closes the lane, and the rank's next join opens a new one. clients/c/direct/rdma.c has the rank's side.
#include "../wire.h"
#include "rank_queue.h"
#include "rdma.h"
#include "slot_pins.h"

namespace offramp::plane {
namespace rdma {
namespace {

// What the stripes of a lane share.
struct LaneState {
  const uint8_t traffic_class;
  const uint32_t stripes;
  // Set before any other thread knows of the lane.
  Address local{}, remote{};
  Loop* main = nullptr;
  // Only for the main thread. Null once the primary connection has closed.
  Wire* primary = nullptr;

  // The lane has its own protection domain, so no other link's key works on it. The domain lasts while a stripe uses
  // it.
  Path OpenPath() {
    std::lock_guard lock(mutex);
    std::shared_ptr<Domain> opened = domain.lock();
    if (!opened) domain = opened = std::make_shared<Domain>(local);
    return {opened, remote, traffic_class};
  }

  std::mutex mutex{};
  std::weak_ptr<Domain> domain{};
};

class RdmaLaneTransport final : public Transport, Wire::Reader {
 public:
  RdmaLaneTransport(TransportParams& params, std::shared_ptr<LaneState> shared)
      : loop_(params.loop),
        handler_(params.handler),
        shared_(std::move(shared)),
        silence_seconds_(params.silence_seconds),
        slots_(params.staging) {
    if (params.stripe > 0) {
      Invite();
      return;
    }
    shared_->local = Address::Local(params.socket.get());
    shared_->remote = Address::Remote(params.socket.get());
    shared_->main = &loop_;
    shared_->primary = &wire_.emplace(params, static_cast<Wire::Reader&>(*this), Wire::kRank);
  }

  void SendFrame(std::string frame) override { wire_->SendFrame(frame); }

  void Read(const SlotSpan& into, Remote from, Done done) override {
    Add({Work::kRead, slots_.Local(path().domain, into), from, std::move(done)});
  }
  void Write(const SlotSpan& from, Remote to, Done done) override {
    Add({Work::kWrite, slots_.Local(path().domain, from), to, std::move(done)});
  }
  // As in transport.cc. A flush reads one of the rank's bytes, so it also serves as the probe.
  void Flush(Done done) override { Add({Work::kFlush, {}, {}, std::move(done)}); }

  void Transmit() override {
    // Wait for the rank's first message. Before that, the rank could not be told why an invitation failed.
    if (!queue_ && wire_ && wire_->heard()) Invite();
    if (queue_) queue_->Transmit();
    if (wire_ && wire_->open()) wire_->Transmit();
  }

  void Close(const std::string& reason) override { End({reason}); }

 private:
  const Path& path() { return path_ ? *path_ : path_.emplace(shared_->OpenPath()); }

  void Invite() {
    try {
      const Secret secret = NewSecret();
      queue_.emplace(loop_, path(), backlog_, silence_seconds_, [this](const CloseInfo& closure) { End(closure); });
      const Header header{Kind::kInvitation, shared_->stripes, queue_->Listen(secret), sizeof secret};
      shared_->main->Post([shared = shared_, header, secret] {
        if (shared->primary) shared->primary->Send(header, {reinterpret_cast<const char*>(&secret), sizeof secret});
      });
    } catch (const std::exception& error) {
      End(ClosureFor(error));
    }
  }

  void Add(Work work) {
    backlog_.Add(std::move(work));
    handler_.WantTransmit();
  }

  void End(CloseInfo closure) {
    if (std::exchange(ended_, true)) return;
    if (queue_) queue_->Close();
    slots_.Clear();
    if (wire_) {
      shared_->primary = nullptr;
      // The rank may have to explain why it is not direct.
      wire_->Send({Kind::kCloseReason, 0, closure.exhausted, uint32_t(closure.reason.size())}, closure.reason);
      if (wire_->open()) wire_->Transmit();
      wire_->Close(closure.reason);
    }
    // The rank fences its own memory when the primary connection closes. Any other stripe reports no fence, which makes
    // the plane close the whole lane.
    closure.fenced = wire_.has_value();
    handler_.OnClosed(closure);
    for (const Done& done : backlog_.Abandon()) done(closure.AsFailure());
  }

  Wire::Payload OnHeader(const Header& header) override { Wire::Reject(header); }
  void OnRecord(const Header&, std::string) override {}
  void OnWireClosed(const std::string& reason, bool hung_up) override { End({reason, false, false, hung_up}); }

  Loop& loop_;
  Handler& handler_;
  const std::shared_ptr<LaneState> shared_;
  const int silence_seconds_;
  std::optional<Path> path_;
  SlotPins slots_;
  Backlog backlog_;
  std::optional<RankQueue> queue_;
  bool ended_ = false;
  // Only the primary connection has a wire.
  std::optional<Wire> wire_;
};

class RdmaLane final : public LaneLink {
 public:
  RdmaLane(uint8_t traffic_class, uint32_t stripes) : shared_(new LaneState{traffic_class, stripes}) {}

  std::unique_ptr<Transport> Open(TransportParams params) override {
    return std::make_unique<RdmaLaneTransport>(params, shared_);
  }
  bool OpensEveryStripe() const override { return true; }

 private:
  const std::shared_ptr<LaneState> shared_;
};

}  // namespace
}  // namespace rdma

std::shared_ptr<Link> MakeRdmaLane(uint8_t traffic_class, uint32_t stripes) {
  return std::make_shared<rdma::RdmaLane>(traffic_class, stripes);
}

}  // namespace offramp::plane
