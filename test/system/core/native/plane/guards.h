// Each thing that a peer must not send, and the error that it gets. Another group of the same engine goes on.
#pragma once

#include "fake_peers.h"

namespace offramp::test {

inline void BadRecords(uint64_t) {
  const auto peer = FakePeers::kPeer;
  FakePeers().Send(peer, Record{Kind(200)}).ExpectClosure("a record of kind 200");
  FakePeers().Send(peer, Record{Kind::kShare}).ExpectClosure("a record of kind 6");
  FakePeers().Send(peer, Record{Kind::kWrite, 0, 0, kMaxTransferBytes + 1}).ExpectClosure("a record of 4194305 bytes");
  FakePeers().Send(peer, Record{Kind::kFrame, 0, 0, kMaxFrameBytes + 1}).ExpectClosure("a record of 268435457 bytes");
  FakePeers().Send(peer, Record{Kind::kHeartbeat, 0, 0, 0, 1}).ExpectClosure("an acknowledgement of nothing");
  FakePeers().Send(peer, Record{Kind::kData}).ExpectClosure("an answer to no read");
  FakePeers().Send(peer, Record{Kind::kMessage}).ExpectClosure("a message for no credit");
  FakePeers().Send(peer, Record{Kind::kControls, 0, 0, 47}).ExpectClosure("a part of a credit");
  FakePeers().Send(FakePeers::kDmaHost, Record{Kind::kRead}).ExpectClosure("a record of kind 3");
  FakePeers().Send(FakePeers::kDmaHost, Record{Kind::kShare, 0, 0, 15}).ExpectClosure("a record of kind 6");
  FakePeers().Send(FakePeers::kSecondary, AsFrame("")).Expect("a secondary closed");

  const std::string credit = AsControl({Control::kCredit, 1, {0, 0, 0}, 0, 0, 7});
  FakePeers().Send(peer, AsControl({9, 0, {}, 0, 0, 0})).ExpectClosure("a control of kind 9");
  FakePeers().Send(peer, AsControl({Control::kDecline, 0, {}, 0, 0, 0})).ExpectClosure("an answer to no credit");
  FakePeers().Send(peer, credit + credit).ExpectClosure("two credits for one message");
  FakePeers()
      .Send(FakePeers::kHost, AsSubmit(false, InFrames(false)))
      .Send(peer, credit + Agreeing(false))
      .ExpectClosure("a credit of 7 bytes for 256");

  FakePeers().Send(peer, AsFrame("\x0b")).ExpectClosure("a frame with a field of no known type");
  FakePeers().Send(peer, AsFrame("\x0a\x05")).ExpectClosure("a frame that ends within a field");
  FakePeers().Send(peer, AsFrame(std::string(11, '\xff'))).ExpectClosure("a frame with too long a number");
  // It is collected in several steps, and only its last byte is wrong.
  const std::string large = Nested(99, Noise(5 << 19)) + "\x0b";
  FakePeers().Send(peer, AsFrame(large)).ExpectClosure("a frame with a field of no known type");
  std::string parts;
  for (int part = 0; part <= 4096; part++) parts += Nested(5, "");
  FakePeers().Send(peer, AsRound(parts)).ExpectClosure("a round with too many parts");
}

// These cost the group, and not the link.
inline void BadCalls(uint64_t) {
  const auto peer = FakePeers::kPeer, host = FakePeers::kHost;
  FakePeers().Send(host, AsSubmit(true, InFrames(true), 1)).Expect("a frame held a call out of sequence");
  FakePeers().Send(host, AsSubmit(true, Number(7, 1 << 30))).Expect("a frame held too large a buffer");
  FakePeers().Send(host, AsSubmit(true, "")).Expect("a frame held a buffer that is too short for its call");
  FakePeers()
      .Send(host, AsSubmit(true, InFrames(true) + Nested(4, Span({}, 0, 99))))
      .Expect("a frame held a span for a small buffer");
  FakePeers().Send(peer, AsRound(Number(1, 1 << 20))).Expect("a frame held a call too far ahead");
  FakePeers()
      .Send(host, AsSubmit(true, InFrames(true)))
      .Send(peer, Agreeing(true))
      .Expect("a frame held too short a part");
  const std::string whole = AsRound(Nested(3, FakeGroupShape(true).signature) + Nested(5, Noise(20)));
  FakePeers()
      .Send(host, AsSubmit(true, InFrames(true)))
      .Send(peer, whole + whole)
      .Expect("a frame held a call that is over");
}

// A peer that keeps sending requests must not use unbounded memory.
inline void Floods(uint64_t) {
  std::string credits, reads;
  for (uint64_t message = 0; message <= 1 << 18; message++) {
    const Control credit{Control::kCredit, 0, {1, 1, message}, 0, 0, 1};
    credits.append(reinterpret_cast<const char*>(&credit), sizeof credit);
  }
  FakePeers stage;
  for (size_t at = 0, step = sizeof(Control) << 16; at < credits.size(); at += step) {
    stage.Send(FakePeers::kPeer, Record::Of(Kind::kControls, credits.substr(at, step)));
  }
  stage.ExpectClosure("too many credits");
  for (reads = Record{Kind::kRead}.Encode(); reads.size() < kRecordHeaderBytes << 19;) reads += reads;
  FakePeers().Send(FakePeers::kPeer, reads).Expect("it has stopped reading");
}

// A secondary connection must not replace a dma link's primary connection, or its grants would be lost.
inline void StraySecondary(uint64_t) {
  Cluster cluster;
  Site site(cluster, 2);
  Pair& home = site.AddRankLink(*site.engines[0], UnixSockets, LinkKind::kDma);
  TestGroup& test_group = site.Form(recipes[0], {&home, &site.AddRankLink(*site.engines[1])});
  Sockets stray = UnixSockets();
  site.host.plane->Attach(home.ids[1], 1, std::move(stray[0]), false, true);
  cluster.Await("rest", [&] { return !cluster.Turn(0); });
  for (const Shape& shape : recipes[0].shapes) test_group.Submit(shape);
  test_group.Await();
}

// Rounds are kept for thousands of calls that have yet to start here.
inline void LargeRounds(uint64_t) {
  const auto peer = FakePeers::kPeer;
  FakePeers().Send(peer, AsRound(Nested(3, Noise(1 << 18)))).Expect("a frame held too large a round");
  FakePeers().Send(peer, AsRound(Nested(5, Noise(1 << 18)))).Expect("a frame held too large a round");
  FakePeers().Send(peer, AsRound(Nested(5, "") + Nested(5, ""))).Expect("a frame held too many parts");
  FakePeers().Send(peer, AsRound(Number(6, 1))).Expect("a frame held a diagnosis of no call");
}

inline void ManyCalls(uint64_t) {
  std::string calls;
  for (uint64_t sequence = 0; sequence <= 16 * 1024; sequence++) {
    calls += AsFrame(Nested(1, FakePeers::kGroup) + Nested(kSubmitField, Number(2, sequence) + Number(9, 60'000)));
  }
  FakePeers().Send(FakePeers::kHost, calls).Expect("a frame held too many calls");
}

// A record has 48 bits for an offset, and a larger offset must not wrap around to the region's start.
inline void FarOffsets(uint64_t) {
  const std::string far = Span({1, uint64_t{1} << 48}, 0, 1 << 20);
  const std::string credit = AsControl({Control::kCredit, 1, {0, 0, 0}, 0, 0, 256});
  Record message = Record::Of(Kind::kMessage, Noise(256));
  message.key = 1;
  FakePeers()
      .Send(FakePeers::kHost, AsSubmit(false, InFrames(false) + Nested(4, far)))
      .Send(FakePeers::kPeer, Agreeing(false))
      .Expect("refused");
  FakePeers()
      .Send(FakePeers::kHost, AsSubmit(false, InFrames(false) + Nested(6, far)))
      .Send(FakePeers::kPeer, Agreeing(false) + credit)
      .Send(FakePeers::kPeer, message)
      .Expect("refused");
}

// The record closes the primary connection, and then the earlier frame closes the link. The other side has not hung up.
inline void ClosedTwice(uint64_t) {
  Cluster cluster;
  Agent& host = cluster.Add();
  Sockets ends = UnixSockets();
  host.links[host.plane->Open(MakeDmaLink(), std::move(ends[0]), false)].closed = [](const CloseInfo& closure) {
    CHECK(!closure.fenced, "a link was fenced while the other side could still write");
  };
  const std::string bytes = AsFrame("\x0b") + Record{Kind::kRead}.Encode();
  send(ends[1].get(), bytes.data(), bytes.size(), 0);
  cluster.Await("a closure", [&] { return host.links.empty(); });
}

}  // namespace offramp::test
