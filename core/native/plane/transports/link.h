// The interface that every transport implements. A Link joins two agents, and owns what they have granted each other.
// It has one Transport for each stripe that uses it. That of stripe 0 is its primary, which also carries frames.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "../execution/staging.h"
#include "../util/loop.h"

namespace offramp::plane {

// The most that one read, write or message may move.
constexpr size_t kMaxTransferBytes = 4 << 20;

// What a peer sent is malformed. It costs that connection, or that group.
struct ProtocolError : std::runtime_error {
  using runtime_error::runtime_error;
};

// Memory could not be pinned. The message names the agent, its limit and the remedy.
struct Exhausted : std::runtime_error {
  using runtime_error::runtime_error;
};

// Mapped memory of this process. It stays mapped while `owner` is held.
struct Region {
  std::shared_ptr<void> owner;
  uint8_t* data = nullptr;
  uint64_t length = 0;
  // Its memfd, or -1. It is good only during Link::Grant.
  int fd = -1;

  bool Contains(uint64_t offset, uint64_t bytes) const { return offset <= length && bytes <= length - offset; }
};

// A place in the other side's memory. Adding to the offset moves within its region.
struct Remote {
  uint32_t key = 0;
  uint64_t offset = 0;
};

struct Failure {
  // As CAUSES in ../plane.ts.
  enum Cause { kNone, kStopped, kRefused, kLost, kExhausted, kFault, kBadAddress };
  Cause cause = kNone;
  std::string message;

  explicit operator bool() const { return cause != kNone; }
};

// Called exactly once, on the transport's thread, and perhaps before the call that was given it returns.
using Done = std::function<void(const Failure&)>;

// Names a message: the n-th of a flow between two engines, on one stripe. A flow is a call or a copy of a group.
struct Label {
  uint64_t group, flow, message;
};

// The flow control of messages. It travels as it is here, since x86 and Arm are both little-endian.
struct Control {
  enum Kind : uint32_t {
    // The receiver has room for the message.
    kCredit = 1,
    // The receiver no longer wants it. The sender answers with kDecline, unless the message is on its way.
    kCancel,
    kDecline,
  };
  uint32_t kind;
  // Names the receive in a kDecline, and when the message arrives.
  uint32_t ticket;
  Label label;
  // The room, as Transport::Expose named it.
  uint64_t offset;
  uint32_t key, length;
};
static_assert(sizeof(Control) == 48);

struct Closure {
  std::string reason;
  // No transfer of this connection can touch granted memory any more, on either side.
  bool fenced = false;
  // Both sides live, but one could not pin the connection's queues.
  bool exhausted = false;
  // Of a direct lane: the process closed it, as it does when it exits.
  bool hung_up = false;
  // Or a kBadAddress broke it, and `reason` is the message of that.
  bool bad_address = false;

  Failure AsFailure() const { return {exhausted ? Failure::kExhausted : Failure::kLost, reason}; }
};

// All but Transport::Close are called only while it is open. Its owner destroys it after it has closed, and never
// inside one of its callbacks.
class Transport {
 public:
  // Any of these may throw ProtocolError, which must close the transport with "it broke the protocol: ...".
  class Handler {
   public:
    // The other side has spoken for the first time.
    virtual void OnOpened() = 0;
    virtual void OnFrame(std::string frame) = 0;
    virtual void OnControl(const Control& control) = 0;
    // Where the message for a credit goes.
    virtual uint8_t* RoomFor(uint32_t ticket, size_t length) = 0;
    virtual void OnMessage(uint32_t ticket, size_t length) = 0;
    // Asks for a call of Transmit before the thread sleeps.
    virtual void WantTransmit() = 0;
    // Called once, when nothing can write to a slot any more. Unfinished transfers must be failed after it, with
    // Closure::AsFailure.
    virtual void OnClosed(const Closure& closure) = 0;

   protected:
    ~Handler() = default;
  };

  virtual ~Transport() = default;

  // Frames arrive in order with each other, and in no order with transfers.
  virtual void SendFrame(std::string frame) = 0;

  // One-sided transfers on what the other side has granted. They fail with kRefused elsewhere, but a write may
  // instead be dropped without a word. Like Expose and SendMessage, they throw Exhausted if the slot cannot be pinned.
  virtual void Read(const Staged& into, Remote from, Done done) = 0;
  virtual void Write(const Staged& from, Remote to, Done done) = 0;
  // Done when every write that has finished can be seen by the other side's programs.
  virtual void Flush(Done done) { done({}); }

  // Of a direct lane: done once it has reached the rank's memory. The failure says why it cannot.
  virtual void Probe(Done done) { Flush(std::move(done)); }

  // Messages, which only links between engines carry. Controls arrive in order with each other.
  virtual Remote Expose(const Staged&, uint64_t /* group */) { return {}; }
  virtual void SendControl(const Control&) { throw ProtocolError("this link carries no messages"); }
  // Done when the slot may be reused.
  virtual void SendMessage(const Staged&, const Control& /* credit */, Done) {
    throw ProtocolError("this link carries no messages");
  }

  // Whether the other side has missed heartbeats. If it has only stalled, what it leaves undone is no fault of the
  // link.
  virtual bool IsQuiet() const { return false; }

  // Sends what has been queued. All that one turn causes can so leave in one system call.
  virtual void Transmit() {}
  virtual void Close(const std::string& reason) = 0;
};

// What a transport starts from.
struct Opening {
  Loop& loop;
  Staging& staging;
  Transport::Handler& handler;
  uint32_t stripe;
  // An admitted TCP socket, if the link needs one. The side that dialled says nothing until the other has spoken.
  Descriptor socket;
  bool dialled;
  // The agent's setting.
  int silence_seconds;
};

// Threads share it. Unless a method says otherwise, only the main thread calls it.
class Link {
 public:
  virtual ~Link() = default;

  // Called on the thread that will use the transport, which keeps the link alive. Failures close the transport.
  virtual std::unique_ptr<Transport> Open(Opening opening) = 0;
  // Whether each stripe needs a socket of its own, and not only the primary.
  virtual bool NeedsSecondaries() const = 0;
  virtual bool IsLane() const { return false; }
  // Whether every stripe opens as soon as the other side has spoken, and not when it is first needed.
  virtual bool OpensEveryStripe() const { return false; }

  // Lets the other side read and write a region, and returns how it names the first byte. May throw Exhausted.
  virtual Remote Grant(uint32_t id, const Region& region) = 0;
  // Does ahead what Grant would take long over. Any thread may call it, and it may block. May throw Exhausted.
  virtual void Prepare(uint32_t /* id */, const Region&) {}
  virtual void Revoke(uint32_t id) = 0;
  // Called once, after the main thread's transports have closed. It also undoes a Prepare that ends later.
  virtual void RevokeAll() = 0;

  // Set before any other thread knows of it.
  uint32_t id = 0;
  // Once set, no thread opens a transport. Threads close theirs on a posted job, so it needs no ordering of its own.
  std::atomic<bool> closed{false};
  // A connection has closed unfenced, perhaps before the main thread has heard. It publishes no other memory.
  std::atomic<bool> unfenced{false};
  // Counts those that have begun, so that TypeScript can tell an idle link.
  std::atomic<uint64_t> transfers{0};
};

// That of a direct lane, which joins a DPU to one process of its host. Only the process lets the other side in.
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
// These are built apart; see rdma/rdma.h.
struct RdmaMaker {
  std::shared_ptr<Link> (*link)(uint8_t traffic_class);
  std::shared_ptr<Link> (*lane)(uint8_t traffic_class, uint32_t stripes);
};

}  // namespace offramp::plane
