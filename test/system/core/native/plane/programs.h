// Fuzzes what reads a program's words.
#pragma once

#include <cmath>

#include "cluster.h"
#include "mutations.h"

namespace offramp::test {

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
  for (uint64_t length : lengths) buffers.push_back(Buffer::FromBytes(std::string(length, 1)));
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

// Both programs would never yield their thread: one has no steps, and the other skips too many of another stripe's
// passes.
inline void EndlessPrograms(uint64_t) {
  const std::vector<double> empty{0, 0, 0, 64, 1, 2, 0, 0x1p50, 0};
  RunAlone(std::make_shared<Program>(empty.data(), empty.size(), std::vector<std::string>()));
  const std::vector<double> skipping{0, 0, 0, 64, 2, 0x1p49, 0, 0x1p50, 1, Step::kLoad, 0, 0, 0, 1, 0, 0, 0};
  try {
    Program(skipping.data(), skipping.size(), {});
    CHECK(false, "an endless turn was taken");
  } catch (const std::invalid_argument&) {
  }
}

}  // namespace offramp::test
