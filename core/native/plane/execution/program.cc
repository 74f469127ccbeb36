#include "program.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "../transports/link.h"

namespace offramp::plane {
namespace {

constexpr uint64_t kMaxWord = uint64_t{1} << 53;
constexpr uint64_t kMaxBuffers = 1 << 16, kMaxRanks = 1 << 24;
// A stripe skips over other stripes' passes without yielding, so their number must be bounded.
constexpr uint64_t kMaxPassesPerTurn = 1 << 10;

void Require(bool holds, const char* what) {
  if (!holds) throw std::invalid_argument(std::string("a program held ") + what);
}

class Words {
 public:
  Words(const double* words, size_t count) : next_(words), end_(words + count) {}

  uint64_t Take(uint64_t least, uint64_t most) {
    Require(next_ < end_, "too few words");
    const double word = *next_++;
    Require(word >= least && word <= most && word == static_cast<uint64_t>(word), "a number out of range");
    return word;
  }
  size_t left() const { return end_ - next_; }

 private:
  const double *next_, *end_;
};

}  // namespace

Program::Program(const double* data, size_t count, std::vector<std::string> names) : peers(std::move(names)) {
  Words words(data, count);
  eager = words.Take(0, 1);
  type_ = Type(words.Take(0, kLastType));
  // By the contract, an unspecified op is a sum.
  op_ = Op(std::max<uint64_t>(words.Take(0, uint64_t(Op::kMaxloc)), uint64_t(Op::kSum)));
  slot_bytes = words.Take(1, kMaxTransferBytes);
  stripes_ = words.Take(1, kMaxStripes);
  passes_per_turn_ = words.Take(1, kMaxPassesPerTurn);

  std::vector<bool> busy(stripes_);
  while (words.left() > 0) {
    Block& block = blocks.emplace_back(Block{words.Take(0, kMaxWord), words.Take(1, kMaxWord), {}});
    block.steps.resize(words.Take(0, words.left()));
    // Drop empty passes. They count as no work, so the executor would never yield among them.
    if (!eager && block.steps.empty()) {
      blocks.pop_back();
      continue;
    }
    for (Step& step : block.steps) {
      step = {Step::Kind(words.Take(0, Step::kCollect)),
              uint8_t(words.Take(0, kSlotsPerPass - 1)),
              uint32_t(words.Take(0, kMaxBuffers)),
              uint32_t(words.Take(0, slot_bytes)),
              uint32_t(words.Take(1, slot_bytes)),
              uint32_t(words.Take(0, kMaxRanks)),
              words.Take(0, kMaxWord),
              words.Take(0, kMaxWord)};
      Check(step, block.repeats);
      slots = std::max<size_t>(slots, step.slot + 1);
    }
    const uint64_t first_turn = block.first_pass / passes_per_turn_;
    const uint64_t last_turn = (block.first_pass + block.repeats - 1) / passes_per_turn_;
    for (uint64_t turn = first_turn; turn <= std::min(last_turn, first_turn + stripes_); turn++) {
      busy[turn % stripes_] = true;
    }
    bytes += sizeof block + block.steps.size() * sizeof(Step);
  }
  Require(!eager || blocks.size() == 2, "no two halves");
  for (uint32_t stripe = 0; stripe < stripes_; stripe++) {
    if (busy[stripe]) stripes.push_back(stripe);
  }
}

void Program::Check(const Step& step, uint64_t repeats) {
  switch (step.kind) {
    case Step::kLoad:
    case Step::kStore:
      Require(step.stride <= kMaxWord / repeats, "too long a buffer");
      extents_.resize(std::max<size_t>(extents_.size(), step.other + 1));
      extents_[step.other] = std::max(extents_[step.other], step.offset + (repeats - 1) * step.stride + step.size);
      break;
    case Step::kSend:
    case Step::kReceive:
      Require(!eager && step.other < peers.size(), "a message to no peer");
      break;
    case Step::kPublish:
    case Step::kCollect:
      Require(eager, "a step of the agreement round");
      break;
    case Step::kDuplicate:
    case Step::kReduce:
      Require(step.other < kSlotsPerPass && step.other != step.slot, "a step from no slot");
      slots = std::max<size_t>(slots, step.other + 1);
      if (step.kind == Step::kDuplicate) break;
      [[fallthrough]];
    default:
      Require(type_ != Type::kNone && !(IsIntegerOp(op_) && IsFloat(type_)), "an op that its type lacks");
      Require(!IsPairOp(op_) || step.size % 2 == 0, "half of a pair");
      Require(step.size * AccumulatorBytes(type_, op_) <= slot_bytes, "more elements than fit a slot");
      Require(step.kind != Step::kFinish || step.detail > 0, "the result of no ranks");
  }
  Require(step.at + step.size <= slot_bytes, "more bytes than fit a slot");
}

void Program::CheckBuffers(const std::vector<uint64_t>& lengths) const {
  for (size_t buffer = 0; buffer < extents_.size(); buffer++) {
    if (buffer >= lengths.size() || extents_[buffer] > lengths[buffer]) {
      throw ProtocolError("a frame held a buffer that is too short for its call");
    }
  }
}

void Program::Compute(const Kernels& kernels, const Step& step, uint8_t* slot, const uint8_t* from) const {
  switch (step.kind) {
    case Step::kWiden:
      return kernels.widen(slot, step.size, type_, op_);
    case Step::kReduce:
      return kernels.reduce(slot, from, step.size, type_, op_, step.detail);
    case Step::kFinish:
      return kernels.finish(slot, step.size, type_, op_, step.detail);
    default:
      std::memcpy(slot, from, step.size);
  }
}

}  // namespace offramp::plane
