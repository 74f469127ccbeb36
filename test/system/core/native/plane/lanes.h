// Fuzzes a direct lane. Its process never maps the gate, so no pointer is followed.
#pragma once

#include <sys/socket.h>

#include "mutations.h"
#include "test_group.h"

namespace offramp::test {

inline std::string AnyRequest(uint64_t id, uint64_t sequence, size_t bytes) {
  if (OneIn(8)) return Number(1, id) + (OneIn(2) ? Nested(5, "") : Nested(4, Number(1, Below(id))));
  const auto operand = [&] {
    return OneIn(8)   ? Nested(4, Number(2, 4096) + Number(3, bytes))
           : OneIn(2) ? Nested(2, Noise(bytes))
                      : Number(3, bytes);
  };
  const std::string into = OneIn(2) ? Nested(8, operand()) : "";
  return Number(1, id) +
         Nested(2, Number(1, 1) + Number(2, sequence) + Number(3, Below(3)) + Nested(7, operand()) + into);
}

// Answers as if TypeScript had decoded the call differently from the data plane. That must still be safe.
inline plane::Shape AnyVerdict(const LaneState& state, const Shape& shape, uint32_t rank) {
  plane::Shape checked{};
  checked.args = Number(1, rank) + Nested(2, shape.signature);
  checked.timeout_ms = 60'000;
  checked.point_to_point = OneIn(8);
  if (!state.admitted || OneIn(8)) {
    checked.refusal = Number(1, 4);
    checked.args += Nested(5, checked.refusal);
    return checked;
  }
  checked.input = checked.output = {OneIn(16) ? OfBits(50) : 0, OneIn(16) ? OfBits(20) : 4 * shape.count};
  checked.has_into = OneIn(8);
  return checked;
}

inline void FuzzLanes(uint64_t) {
  Cluster cluster;
  const Recipe& recipe = recipes[0];
  const Shape& shape = Pick(recipe.shapes);
  Site site(cluster, recipe.engines);
  TestGroup &victim = site.Form(recipe), &bystander = site.Form(recipe);
  victim.tampered = true;
  victim.may_fail_from = 0;

  std::vector<std::pair<Agent*, uint32_t>> lanes;
  std::vector<Descriptor> processes;
  for (uint32_t rank = 0; rank < recipe.engine_of.size(); rank++) {
    Agent& engine = *site.engines[recipe.engine_of[rank]];
    Sockets ends = UnixSockets();
    const uint32_t link = engine.plane->OpenLane(MakeDmaLane(getpid()), std::move(ends[0]), "user", 1 + Below(20));
    engine.links[link].closed = [](const CloseInfo& closure) {
      CHECK(StartsWith(closure.reason, "it broke the protocol: "), "an error with no name: " + closure.reason);
    };
    engine.checks[link] = [&shape, rank](const LaneState& state) { return AnyVerdict(state, shape, rank); };
    engine.Find(victim.id)->Admit(rank);
    engine.plane->FindLane(link)->Admit(1, victim.id, rank);
    lanes.emplace_back(&engine, link);
    processes.push_back(std::move(ends[1]));
  }
  for (uint64_t sequence = 0; sequence < 20; sequence++) {
    for (const Descriptor& process : processes) {
      std::string request = AnyRequest(sequence + 1, sequence + OneIn(30), std::min<size_t>(4 * shape.count, 4096));
      if (OneIn(30)) MutateMessage(request);
      const std::string record = Record::Of(Kind::kFrame, request).Encode();
      send(process.get(), record.data(), record.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    }
    const auto [engine, link] = Pick(lanes);
    if (Lane* lane = engine->plane->FindLane(link); lane && OneIn(40))
      OneIn(2) ? lane->Dismiss(1) : engine->plane->DropLane(link);
    for (uint64_t turns = Below(8); turns > 0; turns--) cluster.Turn(0);
  }
  victim.Close();
  bystander.SubmitSome(1);
  bystander.Await();
  bystander.Close();
  cluster.AwaitEmpty();
  for (const auto& [engine, link] : lanes) {
    const Lane* lane = engine->plane->FindLane(link);
    CHECK(!lane || lane->RecordsOf(1, true).empty(), "a call was never answered");
  }
}

}  // namespace offramp::test
