// Runs an eager program, whose payload travels in the agreement round. Its first half runs before the round, and its
// second half after.
#pragma once

#include <algorithm>

#include "../execution/task.h"

namespace offramp::plane {

// Eager steps never wait, so one set of slots serves every call.
class Eager {
 public:
  explicit Eager(const Kernels& kernels) : kernels_(kernels) {}

  // Returns the bytes that the half published. `parts` starts with the part of engine `self`. Every buffer must be
  // local.
  std::string Run(const Program& program, size_t half, const std::vector<Buffer>& buffers,
                  const std::vector<std::string>& parts, size_t self) {
    if (slots_.size() < kSlotsPerPass * program.slot_bytes) slots_.resize(kSlotsPerPass * program.slot_bytes);
    const auto slot = [&](size_t index) { return slots_.data() + index * program.slot_bytes; };
    std::string published;
    for (const Step& step : program.blocks[half].steps) {
      uint8_t* const at = slot(step.slot) + step.at;
      if (step.kind == Step::kLoad || step.kind == Step::kStore) {
        const Buffer& buffer = buffers[step.other];
        if (buffer.link) throw ProtocolError("a frame held a span for a small buffer");
        uint8_t* const place = buffer.local.data + step.offset;
        step.kind == Step::kLoad ? std::copy_n(place, step.size, at) : std::copy_n(at, step.size, place);
      } else if (step.kind == Step::kPublish) {
        published.append(reinterpret_cast<const char*>(at), step.size);
      } else if (step.kind == Step::kCollect) {
        if (step.other >= parts.size()) throw ProtocolError("a program held the part of no engine");
        const std::string& part = parts[(step.other + parts.size() - self) % parts.size()];
        if (step.offset + step.size > part.size()) throw ProtocolError("a frame held too short a part");
        std::copy_n(reinterpret_cast<const uint8_t*>(part.data()) + step.offset, step.size, at);
      } else {
        program.Compute(kernels_, step, slot(step.slot), slot(step.other % kSlotsPerPass));
      }
    }
    return published;
  }

 private:
  const Kernels& kernels_;
  std::vector<uint8_t> slots_;
};

}  // namespace offramp::plane
