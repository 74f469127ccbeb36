// A direct lane over the rdma link. Once the rank has spoken, each stripe listens, and invites it by way of the
// primary. The rank connects to them all before it pings, as later it may be computing. clients/c/direct/rdma.c has the
// other side.
#include "../wire.h"
#include "rank_queue.h"
#include "rdma.h"
#include "slots.h"

namespace offramp::plane {
namespace rdma {
namespace {

// What the stripes of a lane share.
struct LaneCommons {
  const uint8_t traffic_class;
  const uint32_t stripes;
  // Set before any other thread knows of the lane.
  Address local{}, remote{};
  Loop* main = nullptr;
  // For the main thread. Null once the primary has closed.
  Wire* primary = nullptr;

  // The lane's own, so that no key of another link is good on it. It lasts while a stripe uses it.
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
  RdmaLaneTransport(Opening& opening, std::shared_ptr<LaneCommons> commons)
      : loop_(opening.loop),
        handler_(opening.handler),
        commons_(std::move(commons)),
        silence_seconds_(opening.silence_seconds),
        slots_(opening.staging) {
    if (opening.stripe > 0) {
      Invite();
      return;
    }
    commons_->local = Address::Local(opening.socket.get());
    commons_->remote = Address::Remote(opening.socket.get());
    commons_->main = &loop_;
    commons_->primary = &wire_.emplace(opening, static_cast<Wire::Reader&>(*this), Wire::kRank);
  }

  void SendFrame(std::string frame) override { wire_->SendFrame(frame); }

  void Read(const Staged& into, Remote from, Done done) override {
    Add({Work::kRead, slots_.Local(path().domain, into), from, std::move(done)});
  }
  void Write(const Staged& from, Remote to, Done done) override {
    Add({Work::kWrite, slots_.Local(path().domain, from), to, std::move(done)});
  }
  // As in transport.cc. It is also the probe, since it reads a byte of the rank's.
  void Flush(Done done) override { Add({Work::kFlush, {}, {}, std::move(done)}); }

  void Transmit() override {
    // Not sooner, since the rank could not yet be told why it failed.
    if (!queue_ && wire_ && wire_->heard()) Invite();
    if (queue_) queue_->Transmit();
    if (wire_ && wire_->open()) wire_->Transmit();
  }

  void Close(const std::string& reason) override { End({reason}); }

 private:
  const Path& path() { return path_ ? *path_ : path_.emplace(commons_->OpenPath()); }

  void Invite() {
    try {
      const Secret secret = NewSecret();
      queue_.emplace(loop_, path(), backlog_, silence_seconds_, [this](const Closure& closure) { End(closure); });
      const Header header{Kind::kInvitation, commons_->stripes, queue_->Listen(secret), sizeof secret};
      commons_->main->Post([commons = commons_, header, secret] {
        if (commons->primary) commons->primary->Send(header, {reinterpret_cast<const char*>(&secret), sizeof secret});
      });
    } catch (const std::exception& error) {
      End(ClosureFor(error));
    }
  }

  void Add(Work work) {
    backlog_.Add(std::move(work));
    handler_.WantTransmit();
  }

  void End(Closure closure) {
    if (std::exchange(ended_, true)) return;
    if (queue_) queue_->Close();
    slots_.Clear();
    if (wire_) {
      commons_->primary = nullptr;
      // The rank may have to explain why it is not direct.
      wire_->Send({Kind::kFarewell, 0, closure.exhausted, uint32_t(closure.reason.size())}, closure.reason);
      if (wire_->open()) wire_->Transmit();
      wire_->Close(closure.reason);
    }
    // The rank fences its own memory when the primary closes. So any other stripe must take the primary with it.
    closure.fenced = wire_.has_value();
    handler_.OnClosed(closure);
    for (const Done& done : backlog_.Abandon()) done(closure.AsFailure());
  }

  Wire::Payload OnHeader(const Header& header) override { Wire::Reject(header); }
  void OnRecord(const Header&, std::string) override {}
  void OnWireClosed(const std::string& reason, bool hung_up) override { End({reason, false, false, hung_up}); }

  Loop& loop_;
  Handler& handler_;
  const std::shared_ptr<LaneCommons> commons_;
  const int silence_seconds_;
  std::optional<Path> path_;
  Slots slots_;
  Backlog backlog_;
  std::optional<RankQueue> queue_;
  bool ended_ = false;
  // Only the primary has one.
  std::optional<Wire> wire_;
};

class RdmaLane final : public LaneLink {
 public:
  RdmaLane(uint8_t traffic_class, uint32_t stripes) : commons_(new LaneCommons{traffic_class, stripes}) {}

  std::unique_ptr<Transport> Open(Opening opening) override {
    return std::make_unique<RdmaLaneTransport>(opening, commons_);
  }
  bool OpensEveryStripe() const override { return true; }

 private:
  const std::shared_ptr<LaneCommons> commons_;
};

}  // namespace
}  // namespace rdma

std::shared_ptr<Link> MakeRdmaLane(uint8_t traffic_class, uint32_t stripes) {
  return std::make_shared<rdma::RdmaLane>(traffic_class, stripes);
}

}  // namespace offramp::plane
