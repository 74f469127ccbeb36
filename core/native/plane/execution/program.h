// A schedule as flat data. ../../schedules/program.ts compiles it, and schedule.ts there says what each step means.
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
  // By kind: a buffer, a peer, the slot that is read, or an engine.
  uint32_t other;
  uint32_t at;
  // Bytes; or elements, for arithmetic.
  uint32_t size;
  // For a reduce, whether it reads an accumulator. For a finish, the ranks.
  uint32_t detail;
  // The offset grows by the stride with each repeat.
  uint64_t offset, stride;
};

// Passes that differ only in their offsets. The first is at `place` in the call, and each repeat one further.
struct Block {
  uint64_t place, repeats;
  std::vector<Step> steps;
};

class Program {
 public:
  // Throws std::invalid_argument unless every step stays within its slots.
  Program(const double* words, size_t count, std::vector<std::string> peers);

  // Throws unless every load and store stays within buffers of these lengths.
  void CheckBuffers(const std::vector<uint64_t>& lengths) const;

  uint32_t StripeAt(uint64_t place) const { return place / turn_ % stripes_; }

  // Runs a step that only touches slots.
  void Compute(const Kernels& kernels, const Step& step, uint8_t* slot, const uint8_t* from) const;

  // Two blocks, which run before the agreement round and after it.
  bool eager;
  // Of a pass.
  size_t slot_bytes, slots = 1;
  std::vector<Block> blocks;
  // The engines that it exchanges messages with, by the names of their routes.
  const std::vector<std::string> peers;
  // Those that have passes.
  std::vector<uint32_t> stripes;
  // What it costs to keep.
  size_t bytes = sizeof(Program);

 private:
  void Check(const Step& step, uint64_t repeats);

  Type type_;
  Op op_;
  uint64_t stripes_, turn_;
  // By buffer: where its last load or store ends.
  std::vector<uint64_t> extents_;
};

}  // namespace offramp::plane
