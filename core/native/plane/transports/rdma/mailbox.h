// One connection's pinned room for controls. The other side may read it, and finds only what the two have said.
#pragma once

#include "completions.h"

namespace offramp::plane::rdma {

constexpr size_t kControlsPerSend = 8;

class Mailbox {
 public:
  static constexpr size_t kLetterBytes = kControlsPerSend * sizeof(Control);

  explicit Mailbox(std::shared_ptr<Domain> domain) : pin(std::move(domain), Pin::kMailbox, MapUnforked(kBytes)) {}

  uint8_t* inbound(size_t index) const { return pin.data() + index * kLetterBytes; }
  uint8_t* outbound(size_t index) const { return inbound(kDepth + index); }
  // What a flush reads on one side, and into on the other. Its value means nothing.
  uint8_t* flush_byte() const { return outbound(kDepth); }

  const Pin pin;

 private:
  static constexpr size_t kBytes = 2 * kDepth * kLetterBytes + 1;
};

}  // namespace offramp::plane::rdma
