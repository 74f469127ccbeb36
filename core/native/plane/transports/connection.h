// One stripe's connection on one link. It matches sends with receives: the receiver names a slot in a credit, and only
// then does the sender write. Every byte on a link therefore has a destination, so the link can always be read, and a
// group that waits does not block other groups.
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
    // The owner must destroy the connection in a deferred job, not here.
    virtual void OnClosed(Connection&, const CloseInfo&) = 0;

   protected:
    ~Owner() = default;
  };

  Connection(Owner& owner, std::shared_ptr<Link> link, uint32_t stripe)
      : link(std::move(link)), stripe(stripe), owner_(owner) {}

  // If the transport cannot be made, the connection closes.
  void Open(Loop& loop, Staging& staging, Descriptor socket, bool dialled, int silence_seconds);
  void Close(const std::string& reason);
  void Transmit();

  // Null once the connection has closed.
  Transport* transport() const { return closure ? nullptr : transport_.get(); }

  // The connection must be open. These throw Exhausted if the slot cannot be pinned.
  void Send(const Label& label, const SlotSpan& from, Done done);
  void Receive(const Label& label, const SlotSpan& into, Done done);

  // Cancels a flow's sends and receives. Each completes as soon as its slot can safely be reused.
  void CancelFlow(uint64_t group, uint64_t flow);

  // Whether either side has a message waiting.
  bool busy() const { return !(credits_.empty() && sends_.empty() && receives_.empty()); }
  bool quiet() const { return transport_ && transport_->IsQuiet(); }

  // Returns whether the group waits for data from the other side, and whether it waits for a credit.
  std::pair<bool, bool> Awaits(uint64_t group) const;

  const std::shared_ptr<Link> link;
  const uint32_t stripe;
  std::optional<CloseInfo> closure;

 private:
  struct Waiting {
    Label label;
    SlotSpan slot;
    Done done;
  };

  void OnOpened() override { owner_.OnOpened(*this); }
  void OnFrame(std::string frame) override;
  void OnControl(const Control& control) override;
  uint8_t* ReceiveBuffer(uint32_t ticket, size_t length) override;
  void OnMessage(uint32_t ticket, size_t length) override;
  void WantTransmit() override;
  void OnClosed(const CloseInfo& closure) override;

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
