// The interface that every transport implements. A Link joins two agents, or a DPU and a direct rank, and owns the
// memory grants between them. It opens one Transport for each stripe that uses it. Stripe 0 has the primary connection,
// which also carries frames, and the other stripes have secondary connections.
//
// docs/contributors/extending.md has the steps for adding a transport.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "../execution/staging.h"
#include "../util/errors.h"
#include "../util/loop.h"

namespace offramp::plane {

// The most that one read, write or message may move.
constexpr size_t kMaxTransferBytes = 4 << 20;

// Mapped memory of this process. It stays mapped while `owner` is held.
struct Region {
  std::shared_ptr<void> owner;
  uint8_t* data = nullptr;
  uint64_t length = 0;
  // The region's memfd, or -1. It is valid only during Link::Grant.
  int fd = -1;

  bool Contains(uint64_t offset, uint64_t bytes) const { return offset <= length && bytes <= length - offset; }
};

// An address in the other side's memory. Adding to the offset moves within the same region.
struct Remote {
  uint32_t key = 0;
  uint64_t offset = 0;
};

struct Failure {
  // As CAUSES in core/native/plane.ts.
  enum Cause { kNone, kStopped, kRefused, kLost, kExhausted, kFault, kBadAddress };
  Cause cause = kNone;
  std::string message;

  explicit operator bool() const { return cause != kNone; }
};

// A completion callback. It is called exactly once, on the transport's thread, possibly before the method that took it
// returns.
using Done = std::function<void(const Failure&)>;

// Identifies a message, as a tag does in MPI: the n-th message of a flow between two engines, on one stripe. A flow is
// one collective or one copy of a group.
struct Label {
  uint64_t group, flow, message;
};

// A flow-control record. It is sent in this layout, since x86 and Arm are both little-endian.
struct Control {
  enum Kind : uint32_t {
    // The receiver has room for the message.
    kCredit = 1,
    // The receiver withdraws its credit. The sender answers with kDecline, unless it has already sent the message.
    kCancel,
    kDecline,
  };
  uint32_t kind;
  // Identifies the receive. The message, or a kDecline, carries it back.
  uint32_t ticket;
  Label label;
  // The receive buffer, as Transport::Expose returned it.
  uint64_t offset;
  uint32_t key, length;
};
static_assert(sizeof(Control) == 48);

// Why a connection closed, and in what state.
struct CloseInfo {
  std::string reason;
  // No transfer of this connection can touch granted memory any more, on either side.
  bool fenced = false;
  // Both sides are alive, but one could not pin the connection's queues.
  bool exhausted = false;
  // For a direct lane: the process closed it, as it does when it exits.
  bool hung_up = false;
  // For a direct lane: a kBadAddress failure broke it, and `reason` is that failure's message.
  bool bad_address = false;

  Failure AsFailure() const { return {exhausted ? Failure::kExhausted : Failure::kLost, reason}; }
};

// One stripe's connection on a link, used by one thread. Only Close may be called after it has closed. Its owner
// destroys it after it has closed, and never inside one of its callbacks.
class Transport {
 public:
  // What a transport reports. If a method throws ProtocolError, the transport must close with the reason "it broke the
  // protocol: ...".
  class Handler {
   public:
    // The first bytes have arrived from the other side.
    virtual void OnOpened() = 0;
    virtual void OnFrame(std::string frame) = 0;
    virtual void OnControl(const Control& control) = 0;
    // Returns the buffer for an incoming message. A transport that writes straight to exposed memory does not need it.
    virtual uint8_t* ReceiveBuffer(uint32_t ticket, size_t length) = 0;
    // The whole message is in its buffer.
    virtual void OnMessage(uint32_t ticket, size_t length) = 0;
    // Asks for a call of Transmit before the thread sleeps.
    virtual void WantTransmit() = 0;
    // Called once, when nothing can write to a slot any more. The transport must then fail its unfinished transfers
    // with CloseInfo::AsFailure.
    virtual void OnClosed(const CloseInfo& closure) = 0;

   protected:
    ~Handler() = default;
  };

  virtual ~Transport() = default;

  // Frames arrive in order, but are not ordered with transfers.
  virtual void SendFrame(std::string frame) = 0;

  // One-sided transfers on memory that the other side has granted. Outside a grant they fail with kRefused, though a
  // write may instead be dropped silently. Like Expose and SendMessage, they throw Exhausted if the slot cannot be
  // pinned.
  virtual void Read(const SlotSpan& into, Remote from, Done done) = 0;
  virtual void Write(const SlotSpan& from, Remote to, Done done) = 0;
  // Completes when every finished write is visible to the other side's programs.
  virtual void Flush(Done done) { done({}); }

  // For a direct lane: tests that the rank's memory can be reached. A failure says why not.
  virtual void Probe(Done done) { Flush(std::move(done)); }

  // Two-sided messages, which only links between engines carry. The receiver calls Expose, and sends the address in a
  // credit with SendControl. The sender then calls SendMessage. Controls arrive in order.
  virtual Remote Expose(const SlotSpan&, uint64_t /* group */) { return {}; }
  virtual void SendControl(const Control&) { throw ProtocolError("this link carries no messages"); }
  // Completes when the slot may be reused.
  virtual void SendMessage(const SlotSpan&, const Control& /* credit */, Done) {
    throw ProtocolError("this link carries no messages");
  }

  // Whether the other side has missed heartbeats. Timeouts pause meanwhile, so that a stalled agent is not mistaken for
  // a broken link.
  virtual bool IsQuiet() const { return false; }

  // Sends everything that is queued, so that one iteration of the loop needs only one system call.
  virtual void Transmit() {}
  virtual void Close(const std::string& reason) = 0;
};

// The arguments of Link::Open.
struct TransportParams {
  Loop& loop;
  Staging& staging;
  Transport::Handler& handler;
  uint32_t stripe;
  // An admitted TCP socket, if the link needs one. The side that dialled sends nothing until it has heard from the
  // other side.
  Descriptor socket;
  bool dialled;
  // The agent's silence limit.
  int silence_seconds;
};

// All threads share a link. Only the main thread calls a method, unless its comment says otherwise.
class Link {
 public:
  virtual ~Link() = default;

  // Called on the thread that will use the transport. That thread keeps the link alive. An exception closes the
  // connection.
  virtual std::unique_ptr<Transport> Open(TransportParams params) = 0;
  // Whether every stripe needs its own socket. Otherwise only the primary connection gets one.
  virtual bool NeedsSecondaries() const = 0;
  virtual bool IsLane() const { return false; }
  // Whether all stripes open as soon as the other side is heard from. Otherwise each opens when first needed.
  virtual bool OpensEveryStripe() const { return false; }

  // Lets the other side read and write a region. Returns the address that it must use for the first byte. May throw
  // Exhausted.
  virtual Remote Grant(uint32_t id, const Region& region) = 0;
  // Does the slow part of Grant in advance. Any thread may call it, and it may block. May throw Exhausted.
  virtual void Prepare(uint32_t /* id */, const Region&) {}
  virtual void Revoke(uint32_t id) = 0;
  // Called once, after the main thread's transports have closed. It must also undo a Prepare that is still running.
  virtual void RevokeAll() = 0;

  // Set before any other thread sees the link.
  uint32_t id = 0;
  // Once this is set, no thread opens a transport. Threads close their transports in a posted job, so relaxed order is
  // enough.
  std::atomic<bool> closed{false};
  // Set when any connection closes without a fence, possibly before the main thread is told. It publishes no other
  // memory.
  std::atomic<bool> unfenced{false};
  // Counts the transfers that have begun, so that TypeScript can detect an idle link.
  std::atomic<uint64_t> transfers{0};
};

// The link of a direct lane, between a DPU and one process on its host. The DPU grants nothing to the process.
class LaneLink : public Link {
 public:
  bool NeedsSecondaries() const override { return false; }
  bool IsLane() const override { return true; }
  Remote Grant(uint32_t, const Region&) override { throw std::logic_error("a rank is granted nothing"); }
  void Revoke(uint32_t) override {}
  void RevokeAll() override {}
};

std::shared_ptr<Link> MakeTcpLink();
std::shared_ptr<Link> MakeDmaLink();
std::shared_ptr<Link> MakeDmaLane(uint32_t pid);
std::pair<std::shared_ptr<Link>, std::shared_ptr<Link>> MakeLocalLinks();
// The rdma transport is a separate addon, which hands over its factories in this struct; see rdma/rdma.h.
struct RdmaFactory {
  std::shared_ptr<Link> (*link)(uint8_t traffic_class);
  std::shared_ptr<Link> (*lane)(uint8_t traffic_class, uint32_t stripes);
};

}  // namespace offramp::plane
