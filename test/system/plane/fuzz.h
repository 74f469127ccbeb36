// Fuzzes what reads a peer's bytes, and what reads a program's words.
#pragma once

#include "tap.h"
#include "team.h"

namespace offramp::test {

// One group's connections are tapped. Another group of the same engine must not notice.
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
  Team &victim = site.Form(recipe, tapped), &bystander = other.Form(recipes[0]);
  plan.stranger = bystander.id;
  victim.tampered = true;
  victim.may_fail_from = 0;
  victim.SubmitSome(1 + Below(3));
  bystander.SubmitSome(1);
  // These bring cancels, declines, refusals and unshares.
  if (OneIn(4)) cluster.Later(Below(100), [&] { victim.CutOff(0); });
  if (const Team::Call& call = Pick(victim.calls); call.memory && OneIn(4)) {
    cluster.Later(OfBits(6), [&] {
      if (const auto link = victim.homes[call.rank]->link(1)) link->Revoke(call.memory->id);
    });
  }
  // A lost record leaves a call waiting, until its timeout would end it.
  const auto rest = [&] { cluster.Await("rest", [&] { return !cluster.Turn(recipe.stripes > 1 ? 2 : 0); }); };
  rest();
  victim.Close();
  rest();

  std::vector<Pair*> pairs = site.fabric;
  pairs.insert(pairs.end(), victim.homes.begin(), victim.homes.end());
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
        for (std::string_view part : {read.claim, read.signature, read.input.data}) within(part);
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

// Whatever Program takes must stay within its slots and buffers, and end.
inline void RunAlone(const std::shared_ptr<const Program>& program) {
  std::vector<uint64_t> lengths;
  uint64_t work = 0;
  for (const Block& block : program->blocks) {
    for (const Step& step : block.steps) {
      if ((work += block.repeats) > 2000) return;
      if (step.kind > Step::kStore) continue;
      lengths.resize(std::max<size_t>(lengths.size(), step.other + 1));
      lengths[step.other] = std::max(lengths[step.other], step.offset + (block.repeats - 1) * step.stride + step.size);
      if (step.other > 64 || lengths[step.other] > 1 << 20) return;
    }
  }
  program->CheckBuffers(lengths);
  std::vector<Buffer> buffers;
  for (uint64_t length : lengths) buffers.push_back(Buffer::Holding(std::string(length, 1)));
  // Staging is mapped, so ASan would not see a step leave its slot.
  for (const Block& block : program->blocks) {
    for (const Step& step : block.steps) {
      CHECK(step.slot < program->slots && step.at + uint64_t{step.size} <= program->slot_bytes, "a stray step");
      if (step.kind < Step::kWiden || step.kind > Step::kDuplicate || program->slot_bytes > 128 << 10) continue;
      const std::string first(program->slot_bytes, 1), second = first;
      program->Compute(BaselineKernels(), step, (uint8_t*)first.data(), (const uint8_t*)second.data());
    }
  }
  if (program->eager) {
    Eager eager(BaselineKernels());
    eager.Run(*program, 0, buffers, {}, 0);
    eager.Run(*program, 1, buffers, std::vector(4, Noise(OfBits(10))), Below(4));
    return;
  }
  // Tiny slots only make a long list of free ones.
  if (program->slot_bytes < 64 || (!program->stripes.empty() && program->stripes.back() >= 3)) return;
  Cluster cluster;
  Plane& plane = *cluster.Add().plane;
  const auto task = std::make_shared<Task>(Task{program, buffers, 0, 0, 0, plane.NewQueue(), 2});
  bool released = false;
  plane.Start(task, {[](const Fault&) {}, [] {}, [&] { released = true; }});
  // It has no peers to hear from.
  cluster.Await("rest", [&] { return released || !cluster.Turn(0); });
  plane.Stop(task.get());
  cluster.Await("the end of a program", [&] { return released; });
  cluster.AwaitEmpty();
}

inline void FuzzPrograms(uint64_t) {
  const Recipe& recipe = SmallRecipe();
  const std::vector<double>& valid = OneIn(4) ? recipe.whole_copy : Pick(Pick(recipe.shapes).engines).words;
  const double oddities[] = {-1, -0.0, 0.5, 0x1p32, 0x1p53, 0x1p64, INFINITY, NAN};
  for (int tries = 0; tries < 10; tries++) {
    std::vector<double> words = valid;
    for (int changes = 1 + Below(3); changes > 0; changes--) {
      const size_t at = Below(OneIn(3) ? std::min<size_t>(9, words.size()) : words.size());
      words[at] = OneIn(8) ? Pick(oddities) : OneIn(3) ? Below(14) : MutateNumber(valid[at]);
    }
    if (OneIn(10)) words.resize(Below(words.size()));
    words.shrink_to_fit();
    std::shared_ptr<const Program> program;
    try {
      program = std::make_shared<Program>(words.data(), words.size(), std::vector<std::string>(3, "nobody"));
    } catch (const std::invalid_argument&) {
      continue;
    }
    try {
      RunAlone(program);
    } catch (const ProtocolError& error) {
      CHECK(program->eager, error.what());
    }
  }
}

// Neither would ever give its thread back: one has no step to be charged for, and one skips another stripe's turn.
inline void EndlessPrograms(uint64_t) {
  const std::vector<double> endless[] = {{0, 0, 0, 64, 1, 2, 0, 0x1p50, 0},
                                         {0, 0, 0, 64, 2, 0x1p49, 0, 0x1p50, 1, Step::kLoad, 0, 0, 0, 1, 0, 0, 0}};
  for (const std::vector<double>& words : endless) {
    try {
      Program(words.data(), words.size(), {});
      CHECK(false, "an endless program was taken");
    } catch (const std::invalid_argument&) {
    }
  }
}

}  // namespace offramp::test
