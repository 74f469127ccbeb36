// One connection's registered send and receive buffers for controls. The other side may read them, but they hold only
// the controls that the two sides have exchanged.
#pragma once

#include "completions.h"

namespace offramp::plane::rdma {

constexpr size_t kControlsPerSend = 8;

class ControlBuffers {
 public:
  static constexpr size_t kBufferBytes = kControlsPerSend * sizeof(Control);

  explicit ControlBuffers(std::shared_ptr<Domain> domain)
      : pin(std::move(domain), Pin::kControls, MapUnforked(kBytes)) {}

  uint8_t* inbound(size_t index) const { return pin.data() + index * kBufferBytes; }
  uint8_t* outbound(size_t index) const { return inbound(kDepth + index); }
  // A flush reads the other side's copy of this byte into this side's. Its value means nothing.
  uint8_t* flush_byte() const { return outbound(kDepth); }

  const Pin pin;

 private:
  static constexpr size_t kBytes = 2 * kDepth * kBufferBytes + 1;
};

}  // namespace offramp::plane::rdma
