// Each thing that a peer must not send, and the error that it gets. Another group of the same engine goes on.
#pragma once

#include "team.h"

namespace offramp::test {

// An engine of two, whose host and whose peer are played on bare sockets.
class Stage {
 public:
  enum Role { kPeer, kHost, kDmaHost, kBranch };
  static constexpr char kGroup[] = "staged";

  Stage() : site_(cluster_, 2), engine_(*site_.engines[0]), bystander_(site_.Form(recipes[0])) {
    Plane& plane = *engine_.plane;
    uint32_t links[3];
    for (Role role : {kPeer, kHost, kDmaHost, kBranch}) {
      Sockets ends = UnixSockets();
      sockets_[role] = std::move(ends[1]);
      if (role == kBranch) {
        plane.Attach(links[kPeer], 1, std::move(ends[0]), false, false);
        continue;
      }
      links[role] = plane.Open(role == kDmaHost ? MakeDmaLink() : MakeTcpLink(), std::move(ends[0]), false);
      engine_.links[links[role]] = {nullptr, [this](const Closure& closure) { outcome_ += closure.reason; },
                                    [this](uint32_t, bool needed) { outcome_ += needed ? "" : "a branch closed"; }};
    }
    plane.Route("peer", links[kPeer], true);
    const std::vector<std::string> names{engine_.name, "peer"};
    const auto failed = [this](const Fault& fault) {
      if (outcome_.empty()) outcome_ = fault.cause == Failure::kRefused ? "refused" : fault.message;
    };
    engine_.members[0] = {kGroup, &recipes[0], 0, names, {{0, links[kHost]}}, failed, nullptr};
    plane.OpenGroup({kGroup, 0, 0, names, 0, {0}, 1, kSlotsPerPass * recipes[0].chunk_bytes});
    plane.FindGroup(kGroup)->Attach(0, plane.Find(links[kHost]));
    bystander_.SubmitSome(1);
    // A flood may outlast the silence that a link allows.
    cluster_.each_turn = [this, due = NowMs() + 1000]() mutable {
      if (NowMs() < due) return false;
      due = NowMs() + 1000;
      for (const Descriptor& socket : sockets_) {
        if (&socket != speaking_) send(socket.get(), Record().Encode().data(), kRecordHeaderBytes, MSG_NOSIGNAL);
      }
      return true;
    };
  }

  // In pieces of any size, and without reading.
  Stage& Say(Role role, std::string_view bytes) {
    speaking_ = &sockets_[role];
    cluster_.Await("room to send", [&] {
      const size_t piece = bytes.size() > 1000 ? bytes.size() : std::min<size_t>(bytes.size(), 1 + OfBits(6));
      bytes.remove_prefix(std::max<ssize_t>(0, send(sockets_[role].get(), bytes.data(), piece, MSG_NOSIGNAL)));
      return bytes.empty() || !outcome_.empty();
    });
    speaking_ = nullptr;
    cluster_.Await("rest", [&] { return !cluster_.Turn(0); });
    return *this;
  }

  Stage& Say(Role role, const Record& record) { return Say(role, record.Encode()); }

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
  Team& bystander_;
  Descriptor sockets_[4];
  const Descriptor* speaking_ = nullptr;
  std::string outcome_;
};

inline std::string AsFrame(const std::string& frame) { return Record::Of(Kind::kFrame, frame).Encode(); }
inline std::string AsControl(const Control& control) { return Record::Of(Kind::kControls, BytesOf(control)).Encode(); }
inline std::string AsRound(const std::string& fields) {
  return AsFrame(Nested(1, Stage::kGroup) + Nested(kRoundField, fields));
}

inline const Shape& StagedShape(bool eager) { return recipes[0].shapes[eager ? 0 : 1]; }

inline std::string AsSubmit(bool eager, const std::string& operands, uint64_t sequence = 0) {
  return AsFrame(SubmitFrame(Stage::kGroup, 1, sequence, Nested(2, StagedShape(eager).signature), operands));
}

inline std::string InFrames(bool eager) {
  const size_t bytes = 4 * StagedShape(eager).count;
  return Nested(5, Noise(bytes)) + Number(7, bytes);
}

inline std::string Agreeing(bool eager) { return AsRound(Nested(3, StagedShape(eager).signature)); }

inline void BadRecords(uint64_t) {
  const auto peer = Stage::kPeer;
  Stage().Say(peer, Record{Kind(200)}).ExpectClosure("a record of kind 200");
  Stage().Say(peer, Record{Kind::kShare}).ExpectClosure("a record of kind 6");
  Stage().Say(peer, Record{Kind::kWrite, 0, 0, kMaxTransferBytes + 1}).ExpectClosure("a record of 4194305 bytes");
  Stage().Say(peer, Record{Kind::kFrame, 0, 0, kMaxFrameBytes + 1}).ExpectClosure("a record of 268435457 bytes");
  Stage().Say(peer, Record{Kind::kHeartbeat, 0, 0, 0, 1}).ExpectClosure("an acknowledgement of nothing");
  Stage().Say(peer, Record{Kind::kData}).ExpectClosure("an answer to no read");
  Stage().Say(peer, Record{Kind::kMessage}).ExpectClosure("a message for no credit");
  Stage().Say(peer, Record{Kind::kControls, 0, 0, 47}).ExpectClosure("a part of a credit");
  Stage().Say(Stage::kDmaHost, Record{Kind::kRead}).ExpectClosure("a record of kind 3");
  Stage().Say(Stage::kDmaHost, Record{Kind::kShare, 0, 0, 15}).ExpectClosure("a record of kind 6");
  Stage().Say(Stage::kBranch, AsFrame("")).Expect("a branch closed");

  const std::string credit = AsControl({Control::kCredit, 1, {0, 0, 0}, 0, 0, 7});
  Stage().Say(peer, AsControl({9, 0, {}, 0, 0, 0})).ExpectClosure("a control of kind 9");
  Stage().Say(peer, AsControl({Control::kDecline, 0, {}, 0, 0, 0})).ExpectClosure("an answer to no credit");
  Stage().Say(peer, credit + credit).ExpectClosure("two credits for one message");
  Stage()
      .Say(Stage::kHost, AsSubmit(false, InFrames(false)))
      .Say(peer, credit + Agreeing(false))
      .ExpectClosure("a credit of 7 bytes for 256");

  Stage().Say(peer, AsFrame("\x0b")).ExpectClosure("a frame with a field of no known type");
  Stage().Say(peer, AsFrame("\x0a\x05")).ExpectClosure("a frame that ends within a field");
  Stage().Say(peer, AsFrame(std::string(11, '\xff'))).ExpectClosure("a frame with too long a number");
  std::string parts;
  for (int part = 0; part <= 4096; part++) parts += Nested(5, "");
  Stage().Say(peer, AsRound(parts)).ExpectClosure("a round with too many parts");
}

// These cost the group, and not the link.
inline void BadCalls(uint64_t) {
  const auto peer = Stage::kPeer, host = Stage::kHost;
  Stage().Say(host, AsSubmit(true, InFrames(true), 1)).Expect("a frame held a call out of turn");
  Stage().Say(host, AsSubmit(true, Number(7, 1 << 30))).Expect("a frame held too large a buffer");
  Stage().Say(host, AsSubmit(true, "")).Expect("a frame held a buffer that is too short for its call");
  Stage()
      .Say(host, AsSubmit(true, InFrames(true) + Nested(4, Span({}, 0, 99))))
      .Expect("a frame held a span for a small buffer");
  Stage().Say(peer, AsRound(Number(1, 1 << 20))).Expect("a frame held a call too far ahead");
  Stage().Say(host, AsSubmit(true, InFrames(true))).Say(peer, Agreeing(true)).Expect("a frame held too short a part");
  const std::string whole = AsRound(Nested(3, StagedShape(true).signature) + Nested(5, Noise(20)));
  Stage().Say(host, AsSubmit(true, InFrames(true))).Say(peer, whole + whole).Expect("a frame held a call that is over");
}

// A peer that asks and asks must not cost memory without end.
inline void Floods(uint64_t) {
  std::string credits, reads;
  for (uint64_t message = 0; message <= 1 << 18; message++) {
    const Control credit{Control::kCredit, 0, {1, 1, message}, 0, 0, 1};
    credits.append(reinterpret_cast<const char*>(&credit), sizeof credit);
  }
  Stage stage;
  for (size_t at = 0, step = sizeof(Control) << 16; at < credits.size(); at += step) {
    stage.Say(Stage::kPeer, Record::Of(Kind::kControls, credits.substr(at, step)));
  }
  stage.ExpectClosure("too many credits");
  for (reads = Record{Kind::kRead}.Encode(); reads.size() < kRecordHeaderBytes << 19;) reads += reads;
  Stage().Say(Stage::kPeer, reads).Expect("it has stopped reading");
}

// A branch would take the place of a dma link's trunk, whose grants would then go astray.
inline void StrayBranch(uint64_t) {
  Cluster cluster;
  Site site(cluster, 2);
  Pair& home = site.Home(*site.engines[0], UnixSockets, LinkKind::kDma);
  Team& team = site.Form(recipes[0], {&home, &site.Home(*site.engines[1])});
  Sockets stray = UnixSockets();
  site.host.plane->Attach(home.ids[1], 1, std::move(stray[0]), false, true);
  cluster.Await("rest", [&] { return !cluster.Turn(0); });
  for (const Shape& shape : recipes[0].shapes) team.Submit(shape);
  team.Await();
}

// Rounds are kept for thousands of calls that have yet to start here.
inline void LargeRounds(uint64_t) {
  const auto peer = Stage::kPeer;
  Stage().Say(peer, AsRound(Nested(3, Noise(1 << 18)))).Expect("a frame held too large a round");
  Stage().Say(peer, AsRound(Nested(5, Noise(1 << 18)))).Expect("a frame held too large a round");
  Stage().Say(peer, AsRound(Nested(5, "") + Nested(5, ""))).Expect("a frame held too many parts");
  Stage().Say(peer, AsRound(Number(6, 1))).Expect("a frame held an inquest of no call");
}

inline void ManyCalls(uint64_t) {
  std::string calls;
  for (uint64_t sequence = 0; sequence <= 16 * 1024; sequence++) {
    calls += AsFrame(Nested(1, Stage::kGroup) + Nested(kSubmitField, Number(2, sequence) + Number(9, 60'000)));
  }
  Stage().Say(Stage::kHost, calls).Expect("a frame held too many calls");
}

// A record has 48 bits for an offset, and one beyond them must not come round to the region's start.
inline void FarOffsets(uint64_t) {
  const std::string far = Span({1, uint64_t{1} << 48}, 0, 1 << 20);
  const std::string credit = AsControl({Control::kCredit, 1, {0, 0, 0}, 0, 0, 256});
  Record message = Record::Of(Kind::kMessage, Noise(256));
  message.key = 1;
  Stage()
      .Say(Stage::kHost, AsSubmit(false, InFrames(false) + Nested(4, far)))
      .Say(Stage::kPeer, Agreeing(false))
      .Expect("refused");
  Stage()
      .Say(Stage::kHost, AsSubmit(false, InFrames(false) + Nested(6, far)))
      .Say(Stage::kPeer, Agreeing(false) + credit)
      .Say(Stage::kPeer, message)
      .Expect("refused");
}

// The record closes the trunk, and then the frame before it closes the link. The other side has not hung up.
inline void ClosedTwice(uint64_t) {
  Cluster cluster;
  Agent& host = cluster.Add();
  Sockets ends = UnixSockets();
  host.links[host.plane->Open(MakeDmaLink(), std::move(ends[0]), false)].closed = [](const Closure& closure) {
    CHECK(!closure.fenced, "a link was fenced while the other side could still write");
  };
  const std::string bytes = AsFrame("\x0b") + Record{Kind::kRead}.Encode();
  send(ends[1].get(), bytes.data(), bytes.size(), 0);
  cluster.Await("a closure", [&] { return host.links.empty(); });
}

}  // namespace offramp::test
