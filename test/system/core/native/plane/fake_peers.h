#pragma once

#include "test_group.h"

namespace offramp::test {

// One engine of a two-engine group. The test plays its host and its peer on raw sockets.
class FakePeers {
 public:
  enum Role { kPeer, kHost, kDmaHost, kSecondary };
  static constexpr char kGroup[] = "staged";

  FakePeers() : site_(cluster_, 2), engine_(*site_.engines[0]), bystander_(site_.Form(recipes[0])) {
    Plane& plane = *engine_.plane;
    uint32_t links[3];
    for (Role role : {kPeer, kHost, kDmaHost, kSecondary}) {
      Sockets ends = UnixSockets();
      sockets_[role] = std::move(ends[1]);
      if (role == kSecondary) {
        plane.Attach(links[kPeer], 1, std::move(ends[0]), false, false);
        continue;
      }
      links[role] = plane.Open(role == kDmaHost ? MakeDmaLink() : MakeTcpLink(), std::move(ends[0]), false);
      engine_.links[links[role]] = {nullptr, [this](const CloseInfo& closure) { outcome_ += closure.reason; },
                                    [this](uint32_t, bool needed) { outcome_ += needed ? "" : "a secondary closed"; }};
    }
    plane.Route("peer", links[kPeer], true);
    const std::vector<std::string> names{engine_.name, "peer"};
    const auto failed = [this](const Fault& fault) {
      if (outcome_.empty()) outcome_ = fault.cause == Failure::kRefused ? "refused" : fault.message;
    };
    engine_.members[0] = {kGroup, &recipes[0], 0, names, failed, nullptr};
    plane.OpenGroup({kGroup, 0, 0, names, 0, {0}, 1, kSlotsPerPass * recipes[0].chunk_bytes});
    plane.FindGroup(kGroup)->Attach(0, plane.Find(links[kHost]));
    bystander_.SubmitSome(1);
    // A flood may outlast the silence that a link allows.
    cluster_.each_turn = [this, due = NowMs() + 1000]() mutable {
      if (NowMs() < due) return false;
      due = NowMs() + 1000;
      for (const Descriptor& socket : sockets_) {
        if (&socket != sending_) send(socket.get(), Record().Encode().data(), kRecordHeaderBytes, MSG_NOSIGNAL);
      }
      return true;
    };
  }

  // Sends the bytes in pieces of random size, and reads nothing.
  FakePeers& Send(Role role, std::string_view bytes) {
    sending_ = &sockets_[role];
    cluster_.Await("room to send", [&] {
      const size_t piece = bytes.size() > 1000 ? bytes.size() : std::min<size_t>(bytes.size(), 1 + OfBits(6));
      bytes.remove_prefix(std::max<ssize_t>(0, send(sockets_[role].get(), bytes.data(), piece, MSG_NOSIGNAL)));
      return bytes.empty() || !outcome_.empty();
    });
    sending_ = nullptr;
    cluster_.Await("rest", [&] { return !cluster_.Turn(0); });
    return *this;
  }

  FakePeers& Send(Role role, const Record& record) { return Send(role, record.Encode()); }

  void Expect(const std::string& outcome) {
    cluster_.Await(outcome.c_str(), [&] { return !outcome_.empty(); });
    CHECK(outcome_ == outcome, "\"" + outcome_ + "\" came, and not \"" + outcome + "\"");
    bystander_.SubmitSome(1);
    bystander_.Await();
  }

  void ExpectClosure(const std::string& why) { Expect("it broke the protocol: " + why); }

 private:
  Cluster cluster_;
  Site site_;
  Agent& engine_;
  TestGroup& bystander_;
  Descriptor sockets_[4];
  const Descriptor* sending_ = nullptr;
  std::string outcome_;
};

inline std::string AsFrame(const std::string& frame) { return Record::Of(Kind::kFrame, frame).Encode(); }
inline std::string AsControl(const Control& control) { return Record::Of(Kind::kControls, BytesOf(control)).Encode(); }
inline std::string AsRound(const std::string& fields) {
  return AsFrame(Nested(1, FakePeers::kGroup) + Nested(kRoundField, fields));
}

inline const Shape& FakeGroupShape(bool eager) { return recipes[0].shapes[eager ? 0 : 1]; }

inline std::string AsSubmit(bool eager, const std::string& operands, uint64_t sequence = 0) {
  return AsFrame(SubmitFrame(FakePeers::kGroup, 1, sequence, Nested(2, FakeGroupShape(eager).signature), operands));
}

inline std::string InFrames(bool eager) {
  const size_t bytes = 4 * FakeGroupShape(eager).count;
  return Nested(5, Noise(bytes)) + Number(7, bytes);
}

inline std::string Agreeing(bool eager) { return AsRound(Nested(3, FakeGroupShape(eager).signature)); }

}  // namespace offramp::test
