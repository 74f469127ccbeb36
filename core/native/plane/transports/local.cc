// The local link, between an engine and the segments of its own agent. Transfers are plain copies.
#include <cstring>
#include <shared_mutex>

#include "regions.h"

namespace offramp::plane {
namespace {

class LocalTransport;

// What the two ends share. The arrays are indexed by end.
struct LocalPair {
  Regions granted[2];
  // Every copy holds a shared lock, so that closing can wait for other threads' copies.
  std::shared_mutex copying;
  // Only for the main thread.
  LocalTransport* primaries[2] = {};
};

class LocalTransport final : public Transport {
 public:
  LocalTransport(const TransportParams& params, LocalPair& pair, int end)
      : handler_(params.handler), pair_(pair), end_(end), is_primary_(params.stripe == 0) {
    if (is_primary_) pair.primaries[end] = this;
  }

  void SendFrame(std::string frame) override {
    if (LocalTransport* other = pair_.primaries[1 - end_]) other->handler_.OnFrame(std::move(frame));
  }

  void Read(const SlotSpan& into, Remote from, Done done) override {
    std::shared_lock lock(pair_.copying);
    const Region part = pair_.granted[1 - end_].Find(from, into.length);
    Copy(into.data, part.data, into.length, done);
  }

  void Write(const SlotSpan& from, Remote to, Done done) override {
    std::shared_lock lock(pair_.copying);
    const Region part = pair_.granted[1 - end_].Find(to, from.length);
    Copy(part.data, from.data, from.length, done);
  }

  void Close(const std::string& reason) override {
    if (is_primary_) pair_.primaries[end_] = nullptr;
    handler_.OnClosed({reason, true});
    if (is_primary_ && pair_.primaries[1 - end_]) pair_.primaries[1 - end_]->Close(reason);
  }

 private:
  static void Copy(uint8_t* to, const uint8_t* from, size_t length, const Done& done) {
    if (!to || !from) return done({Failure::kRefused, {}});
    std::memcpy(to, from, length);
    done({});
  }

  Handler& handler_;
  LocalPair& pair_;
  const int end_;
  const bool is_primary_;
};

class LocalLink final : public Link {
 public:
  LocalLink(std::shared_ptr<LocalPair> pair, int end) : pair_(std::move(pair)), end_(end) {}

  std::unique_ptr<Transport> Open(TransportParams params) override {
    return std::make_unique<LocalTransport>(params, *pair_, end_);
  }
  bool NeedsSecondaries() const override { return false; }

  Remote Grant(uint32_t id, const Region& region) override {
    pair_->granted[end_].Add(id, region);
    return {id, 0};
  }
  void Revoke(uint32_t id) override { pair_->granted[end_].Remove(id); }
  void RevokeAll() override {
    pair_->granted[end_].Clear();
    std::lock_guard fence(pair_->copying);
  }

 private:
  const std::shared_ptr<LocalPair> pair_;
  const int end_;
};

}  // namespace

std::pair<std::shared_ptr<Link>, std::shared_ptr<Link>> MakeLocalLinks() {
  const auto pair = std::make_shared<LocalPair>();
  return {std::make_shared<LocalLink>(pair, 0), std::make_shared<LocalLink>(pair, 1)};
}

}  // namespace offramp::plane
