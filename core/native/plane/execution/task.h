// A task is one run of a program: a collective, or a copy that TypeScript has started.
#pragma once

#include <memory>
#include <vector>

#include "../transports/link.h"
#include "program.h"

namespace offramp::plane {

// A buffer that a program loads from or stores to. It is at `remote` on the other side of `link`, or `local` if there
// is no link.
struct Buffer {
  Region local;
  std::shared_ptr<Link> link;
  Remote remote;
  uint64_t length = 0;
  // If set, the buffer is at `remote.offset` in this file, and can only be stored to. The file must stay open.
  int file = -1;

  static Buffer FromBytes(std::string bytes) {
    const auto held = std::make_shared<std::string>(std::move(bytes));
    return {{held, reinterpret_cast<uint8_t*>(held->data()), held->size()}, nullptr, {}, held->size()};
  }

  std::string_view view() const { return {reinterpret_cast<const char*>(local.data), local.length}; }
};

// A failure, with the buffer, peer or link that it concerns.
struct Fault : Failure {
  // The buffer, or -1.
  int buffer = -1;
  // The peer's name, or empty.
  std::string peer;
  // The link to the memory that could not be reached, or 0.
  uint32_t link = 0;
};

// A program with its buffers. All stripes share the task, and change only the buffers' contents.
struct Task {
  std::shared_ptr<const Program> program;
  std::vector<Buffer> buffers;
  // The handle of its group, for Events::PeerNeeded.
  uint64_t owner = 0;
  // These and a message's number make its Label. Collectives have even flows, and copies have odd flows.
  uint64_t group = 0, flow = 0;
  // The tasks of one queue start their passes in order, and each stripe runs up to `window` passes at once. One pass
  // uses the queue's reserve, which the task's starter must hold. The other passes borrow from the budget if they can.
  uint64_t queue = 0;
  uint32_t window = 1;
};

// These are called on the main thread, in this order.
struct TaskCallbacks {
  // A stripe has failed, and all stripes are being stopped.
  std::function<void(const Fault&)> failed;
  // The fence: nothing touches the task's buffers any more, and all its stores are visible.
  std::function<void()> fenced;
  // The task holds no staging. After a stop, this may have to wait for a peer.
  std::function<void()> released;
};

}  // namespace offramp::plane
