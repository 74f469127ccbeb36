#pragma once

#include <memory>
#include <vector>

#include "../transports/link.h"
#include "program.h"

namespace offramp::plane {

// Bytes that a program loads or stores: `local`, or else at `remote` on the other side of `link`.
struct Buffer {
  Region local;
  std::shared_ptr<Link> link;
  Remote remote;
  uint64_t length = 0;
  // If this is set, they are at `remote.offset` of that file, and can only be stored. It must stay open.
  int file = -1;

  static Buffer Holding(std::string bytes) {
    const auto held = std::make_shared<std::string>(std::move(bytes));
    return {{held, reinterpret_cast<uint8_t*>(held->data()), held->size()}, nullptr, {}, held->size()};
  }

  std::string_view view() const { return {reinterpret_cast<const char*>(local.data), local.length}; }
};

// A failure, and what it was a failure of.
struct Fault : Failure {
  // The buffer, or -1.
  int buffer = -1;
  // The name of the peer's route, or nothing.
  std::string peer;
  // The link to the memory that could not be reached, or 0.
  uint32_t link = 0;
};

// A program with its bindings. Its stripes share it, and change nothing but the bytes of its buffers.
struct Task {
  std::shared_ptr<const Program> program;
  std::vector<Buffer> buffers;
  // The handle of its group, for Events::PeerNeeded.
  uint64_t owner = 0;
  // With a message's number, these make its label. Even flows are collectives, and odd ones copies.
  uint64_t group = 0, flow = 0;
  // Tasks of one queue start their passes in order, and each stripe runs `window` of those at once. One pass at a time
  // is on the queue's reserve, which whoever starts the task must hold. The others borrow from the budget, if they can.
  uint64_t queue = 0;
  uint32_t window = 1;
};

// How a task goes, heard on the main thread and in this order.
struct Progress {
  // A stripe has failed, and all are being stopped.
  std::function<void(const Fault&)> failed;
  // Nothing touches its buffers any more, and all that it has stored can be seen. This is the fence.
  std::function<void()> fenced;
  // It holds no staging. After a stop, that may wait for a peer.
  std::function<void()> released;
};

}  // namespace offramp::plane
