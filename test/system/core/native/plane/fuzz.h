// Fuzzes what reads a peer's bytes.
#pragma once

#include "tap.h"
#include "test_group.h"

namespace offramp::test {

// The records on one group's connections are mutated. Another group of the same engine must not notice.
inline void FuzzLinks(uint64_t) {
  Tap::Plan plan{};
  for (uint64_t& odds : plan.odds) odds = OneIn(3) ? 2 << Below(5) : 0;
  // Heartbeats come by the clock, and first.
  plan.odds[int(Kind::kHeartbeat)] *= 8;
  std::list<Tap> taps;
  const auto tapped = [&]() -> Sockets {
    if (OneIn(3)) return UnixSockets();
    Sockets near = UnixSockets(), far = UnixSockets();
    taps.emplace_back(plan, near, far);
    return {std::move(near[0]), std::move(far[0])};
  };
  const size_t allocated = __sanitizer_get_current_allocated_bytes();
  const Recipe& recipe = OneIn(8) ? AnyRecipe() : recipes[Below(2)];
  Cluster cluster;
  cluster.each_turn = [&] {
    CHECK(__sanitizer_get_current_allocated_bytes() < allocated + (64 << 20), "a few records cost 64 MiB");
    bool moved = false;
    for (Tap& tap : taps) moved |= tap.Pump();
    return moved;
  };
  Site site(cluster, recipe.engines, nullptr, tapped), other(cluster, 2, site.engines[0]);
  TestGroup &victim = site.Form(recipe, tapped), &bystander = other.Form(recipes[0]);
  plan.stranger = bystander.id;
  victim.tampered = true;
  victim.may_fail_from = 0;
  victim.SubmitSome(1 + Below(3));
  bystander.SubmitSome(1);
  // These bring cancels, declines, refusals and unshares.
  if (OneIn(4)) cluster.Later(Below(100), [&] { victim.CutOff(0); });
  if (const TestGroup::Call& call = Pick(victim.calls); call.memory && OneIn(4)) {
    cluster.Later(OfBits(6), [&] {
      if (const auto link = victim.rank_links[call.rank]->link(1)) link->Revoke(call.memory->id);
    });
  }
  // A lost record leaves a call waiting, until its timeout would end it.
  const auto rest = [&] { cluster.Await("rest", [&] { return !cluster.Turn(recipe.stripes > 1 ? 2 : 0); }); };
  rest();
  victim.Close();
  rest();

  std::vector<Pair*> pairs = site.fabric;
  pairs.insert(pairs.end(), victim.rank_links.begin(), victim.rank_links.end());
  for (const std::string& reason : victim.failures) {
    const bool named = reason.empty() || StartsWith(reason, "it broke the protocol: ") ||
                       StartsWith(reason, "a frame held ") || reason == "it closed the connection" ||
                       reason == "it was dialled again" || reason == "the link is closed" ||
                       reason == "a message was declined unasked" || StartsWith(reason, "it has been silent");
    CHECK(named, "an error with no name: " + reason);
  }
  for (const Pair* pair : pairs) {
    for (int end : {0, 1}) pair->agents[end]->Close(pair->ids[end], "the round is over");
  }
  bystander.SubmitSome(1);
  bystander.Await();
  bystander.Close();
  cluster.AwaitEmpty();
}

// Frames alone are much quicker. Each lies at the end of its allocation, where ASan sees a read too far.
inline void FuzzFrames(uint64_t) {
  const std::string signature = Pick(Pick(recipes).shapes).signature;
  const std::string operands = OneIn(2) ? Nested(4, Span({1, 2}, 0, 3)) + Nested(6, Span({4, 5}, 0, 6))
                                        : Nested(5, Noise(8)) + Number(7, 8) + Number(8, 1);
  const Round round{Below(9), Below(3), signature, OneIn(2), OneIn(2), OneIn(2), {"first", "", "third"}};
  const std::string valid =
      OneIn(2) ? SubmitFrame("group", 1, 2, Number(1, 3) + Nested(2, signature), operands) : round.Write("group");
  for (int tries = 0; tries < 50; tries++) {
    std::string mutated = valid;
    for (int changes = 1 + Below(3); changes > 0 && mutated.size() < 1000; changes--) MutateMessage(mutated);
    const std::vector<char> bytes(mutated.begin(), mutated.end());
    const auto within = [&](std::string_view part) {
      CHECK(part.empty() || (part.begin() >= bytes.data() && part.end() <= bytes.data() + bytes.size()),
            "a stray view");
    };
    try {
      const Frame frame = Frame::Read({bytes.data(), bytes.size()});
      if (frame.kind == Frame::kSubmit) {
        const Submit read = Submit::Read(frame.body);
        for (std::string_view part : {read.args, read.signature, read.input.data}) within(part);
      } else if (frame.kind == Frame::kRound) {
        const Round read = Round::Read(frame.body);
        for (std::string_view part : read.parts) within(part);
        const std::string again = read.Write("group");
        CHECK(Round::Read(Frame::Read(again).body).Write("group") == again, "a round changed on its way");
      }
    } catch (const ProtocolError&) {
    }
  }
}

}  // namespace offramp::test
