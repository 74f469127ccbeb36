// One connection's pinned room for controls. The other side may read it, and finds only what the two have said.
#pragma once

#include <sys/mman.h>

#include "domain.h"

namespace offramp::plane::rdma {

// How many work requests each of a queue pair's two queues holds.
constexpr uint32_t kDepth = 128;
constexpr size_t kControlsPerSend = 8;

class Mailbox {
 public:
  static constexpr size_t kLetterBytes = kControlsPerSend * sizeof(Control);

  explicit Mailbox(std::shared_ptr<Domain> domain) : Mailbox(std::move(domain), Map()) {}

  uint8_t* inbound(size_t index) const { return data_ + index * kLetterBytes; }
  uint8_t* outbound(size_t index) const { return inbound(kDepth + index); }
  // What a flush reads on one side, and into on the other. Its value means nothing.
  uint8_t* flush_byte() const { return outbound(kDepth); }

  const Pin pin;

 private:
  static constexpr size_t kBytes = 2 * kDepth * kLetterBytes + 1;

  Mailbox(std::shared_ptr<Domain> domain, const Region& region)
      : pin(std::move(domain), Pin::kMailbox, region), data_(region.data) {}

  static Region Map() {
    void* data = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) Checked(-1, "mapping a queue");
    // A fork would leave the device with the child's copy of a page.
    madvise(data, kBytes, MADV_DONTFORK);
    return {{data, [](void* at) { munmap(at, kBytes); }}, static_cast<uint8_t*>(data), kBytes};
  }

  uint8_t* const data_;
};

}  // namespace offramp::plane::rdma
