// One stripe's use of one link. It pairs each send with its receive: the receiver names a slot in a credit, and only
// then does the sender write. So a link never carries bytes that have nowhere to go, and can always be read.
#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <unordered_map>

#include "link.h"

namespace offramp::plane {

inline bool operator<(const Label& a, const Label& b) {
  return std::tie(a.group, a.flow, a.message) < std::tie(b.group, b.flow, b.message);
}

class Connection final : Transport::Handler {
 public:
  class Owner {
   public:
    virtual void OnOpened(Connection&) = 0;
    virtual void OnFrame(Connection&, std::string frame) = 0;
    virtual void WantTransmit(Connection&) = 0;
    // It must be destroyed by a deferred job.
    virtual void OnClosed(Connection&, const Closure&) = 0;

   protected:
    ~Owner() = default;
  };

  Connection(Owner& owner, std::shared_ptr<Link> link, uint32_t stripe)
      : link(std::move(link)), stripe(stripe), owner_(owner) {}

  // If the transport cannot be made, the connection closes.
  void Open(Loop& loop, Staging& staging, Descriptor socket, bool dialled, int silence_seconds);
  void Close(const std::string& reason);
  void Transmit();

  // Null once it has closed.
  Transport* transport() const { return closure ? nullptr : transport_.get(); }

  // These need it open. They throw Exhausted if the slot cannot be pinned.
  void Send(const Label& label, const Staged& from, Done done);
  void Receive(const Label& label, const Staged& into, Done done);

  // Ends a flow's sends and receives as soon as their slots are safe, with kStopped unless they were under way.
  void Withdraw(uint64_t group, uint64_t flow);

  // Whether either side has a message waiting.
  bool busy() const { return !(credits_.empty() && sends_.empty() && receives_.empty()); }
  bool quiet() const { return transport_ && transport_->IsQuiet(); }

  // Whether a group is waiting for the other side's data, and for its credit.
  std::pair<bool, bool> Awaits(uint64_t group) const;

  const std::shared_ptr<Link> link;
  const uint32_t stripe;
  std::optional<Closure> closure;

 private:
  struct Waiting {
    Label label;
    Staged slot;
    Done done;
  };

  void OnOpened() override { owner_.OnOpened(*this); }
  void OnFrame(std::string frame) override;
  void OnControl(const Control& control) override;
  uint8_t* RoomFor(uint32_t ticket, size_t length) override;
  void OnMessage(uint32_t ticket, size_t length) override;
  void WantTransmit() override;
  void OnClosed(const Closure& closure) override;

  void OnCredit(const Control& credit);
  void Deliver(const Waiting& send, const Control& credit);
  void FinishReceive(uint32_t ticket, const Failure& failure);

  Owner& owner_;
  // Credits that came before their send, and sends that came before their credit.
  std::map<Label, Control> credits_;
  std::map<Label, Waiting> sends_;
  // By ticket.
  std::unordered_map<uint32_t, Waiting> receives_;
  uint32_t tickets_ = 0;
  bool transmit_due_ = false;
  std::unique_ptr<Transport> transport_;
};

}  // namespace offramp::plane
