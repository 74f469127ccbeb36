// A schedule as flat data. core/schedules/program.ts compiles it, and core/schedules/schedule.ts defines the steps. A
// repeated pass is stored once, with a count and a stride, so a program's size does not depend on the call's length.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "../../kernels/kernels.h"

namespace offramp::plane {

constexpr size_t kSlotsPerPass = 3;
constexpr size_t kMaxStripes = 64;

struct Step {
  // As STEP_KINDS in program.ts.
  enum Kind : uint8_t { kLoad, kStore, kSend, kReceive, kWiden, kReduce, kFinish, kDuplicate, kPublish, kCollect };
  Kind kind;
  uint8_t slot;
  // Depending on the kind: a buffer, a peer, the source slot, or an engine.
  uint32_t other;
  // The byte offset within the slot.
  uint32_t at;
  // In bytes, or in elements for arithmetic.
  uint32_t size;
  // For a reduce: whether the source is an accumulator. For a finish: the number of ranks.
  uint32_t detail;
  // The offset within the buffer, which grows by the stride with each repeat.
  uint64_t offset, stride;
};

// Consecutive passes that differ only in their offsets. `first_pass` is the index of the first among the call's passes.
struct Block {
  uint64_t first_pass, repeats;
  std::vector<Step> steps;
};

class Program {
 public:
  // Throws std::invalid_argument unless every step stays within its slots.
  Program(const double* words, size_t count, std::vector<std::string> peers);

  // Throws unless every load and store stays within buffers of these lengths.
  void CheckBuffers(const std::vector<uint64_t>& lengths) const;

  // The stripes take turns, each running `passes_per_turn_` consecutive passes.
  uint32_t StripeAt(uint64_t pass) const { return pass / passes_per_turn_ % stripes_; }

  // Runs a step that only touches slots.
  void Compute(const Kernels& kernels, const Step& step, uint8_t* slot, const uint8_t* from) const;

  // An eager program has two blocks: one runs before the agreement round, and one after.
  bool eager;
  // The size and the number of the slots that one pass uses.
  size_t slot_bytes, slots = 1;
  std::vector<Block> blocks;
  // The engines that the program exchanges messages with, named as in Plane::Route.
  const std::vector<std::string> peers;
  // The stripes that have passes to run.
  std::vector<uint32_t> stripes;
  // The program's size in memory.
  size_t bytes = sizeof(Program);

 private:
  void Check(const Step& step, uint64_t repeats);

  Type type_;
  Op op_;
  uint64_t stripes_, passes_per_turn_;
  // For each buffer: where its last load or store ends.
  std::vector<uint64_t> extents_;
};

}  // namespace offramp::plane
