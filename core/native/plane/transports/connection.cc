#include "connection.h"

#include <algorithm>
#include <vector>

namespace offramp::plane {
namespace {

// Each credit stands for a slot of the other side's staging, so a healthy engine stays far below this.
constexpr size_t kMaxCredits = 1 << 18;

}  // namespace

void Connection::Open(Loop& loop, Staging& staging, Descriptor socket, bool dialled, int silence_seconds) {
  try {
    transport_ = link->Open({loop, staging, *this, stripe, std::move(socket), dialled, silence_seconds});
  } catch (const std::exception& error) {
    OnClosed({error.what(), true});
  }
}

void Connection::Close(const std::string& reason) {
  if (transport()) transport_->Close(reason);
}

void Connection::WantTransmit() {
  if (!closure && !std::exchange(transmit_due_, true)) owner_.WantTransmit(*this);
}

void Connection::Transmit() {
  transmit_due_ = false;
  if (transport()) transport_->Transmit();
}

void Connection::OnFrame(std::string frame) {
  if (stripe > 0) throw ProtocolError("a frame on a secondary connection");
  owner_.OnFrame(*this, std::move(frame));
}

void Connection::Send(const Label& label, const SlotSpan& from, Done done) {
  Waiting send{label, from, std::move(done)};
  const auto credit = credits_.extract(label);
  if (credit) return Deliver(send, credit.mapped());
  if (sends_.count(label) > 0) throw ProtocolError("one message was asked for twice");
  sends_.emplace(label, std::move(send));
}

void Connection::Deliver(const Waiting& send, const Control& credit) {
  if (credit.length != send.slot.length) {
    Close("it broke the protocol: a credit of " + std::to_string(credit.length) + " bytes for " +
          std::to_string(send.slot.length));
    return send.done(closure->AsFailure());
  }
  try {
    transport_->SendMessage(send.slot, credit, send.done);
  } catch (const Exhausted& error) {
    // Keep the credit. The receiver is about to cancel it, and needs a kDecline in answer.
    credits_.emplace(credit.label, credit);
    send.done({Failure::kExhausted, error.what()});
  }
}

void Connection::Receive(const Label& label, const SlotSpan& into, Done done) {
  const Remote room = transport_->Expose(into, label.group);
  while (receives_.count(++tickets_) > 0) continue;
  transport_->SendControl({Control::kCredit, tickets_, label, room.offset, room.key, uint32_t(into.length)});
  if (closure) return done(closure->AsFailure());
  receives_.emplace(tickets_, Waiting{label, into, std::move(done)});
}

void Connection::CancelFlow(uint64_t group, uint64_t flow) {
  for (auto at = sends_.lower_bound({group, flow, 0}); at != sends_.end(); at = sends_.erase(at)) {
    if (at->first.group != group || at->first.flow != flow) break;
    at->second.done({Failure::kStopped, {}});
  }
  std::vector<Control> cancels;
  for (const auto& [ticket, receive] : receives_) {
    const Label& label = receive.label;
    if (label.group == group && label.flow == flow) cancels.push_back({Control::kCancel, ticket, label, 0, 0, 0});
  }
  for (const Control& cancel : cancels) {
    if (transport()) transport_->SendControl(cancel);
  }
}

std::pair<bool, bool> Connection::Awaits(uint64_t group) const {
  const auto has = [group](const auto& all) {
    return std::any_of(all.begin(), all.end(), [group](const auto& one) { return one.second.label.group == group; });
  };
  return {has(receives_), has(sends_)};
}

void Connection::OnControl(const Control& control) {
  if (closure) return;
  switch (control.kind) {
    case Control::kCredit:
      return OnCredit(control);
    case Control::kCancel:
      if (credits_.erase(control.label) > 0) transport_->SendControl({Control::kDecline, control.ticket, {}, 0, 0, 0});
      return;
    case Control::kDecline:
      return FinishReceive(control.ticket, {Failure::kFault, "a message was declined unasked"});
    default:
      throw ProtocolError("a control of kind " + std::to_string(control.kind));
  }
}

void Connection::OnCredit(const Control& credit) {
  if (const auto send = sends_.extract(credit.label)) return Deliver(send.mapped(), credit);
  if (credits_.size() >= kMaxCredits) throw ProtocolError("too many credits");
  if (!credits_.emplace(credit.label, credit).second) throw ProtocolError("two credits for one message");
}

uint8_t* Connection::ReceiveBuffer(uint32_t ticket, size_t length) {
  const auto found = receives_.find(ticket);
  if (found == receives_.end() || found->second.slot.length != length) throw ProtocolError("a message for no credit");
  return found->second.slot.data;
}

void Connection::OnMessage(uint32_t ticket, size_t length) {
  ReceiveBuffer(ticket, length);
  FinishReceive(ticket, {});
}

void Connection::FinishReceive(uint32_t ticket, const Failure& failure) {
  const auto receive = receives_.extract(ticket);
  if (!receive) throw ProtocolError("an answer to no credit");
  receive.mapped().done(failure);
}

void Connection::OnClosed(const CloseInfo& closed) {
  closure = closed;
  owner_.OnClosed(*this, closed);
  for (const auto& [label, send] : std::exchange(sends_, {})) send.done(closed.AsFailure());
  for (const auto& [ticket, receive] : std::exchange(receives_, {})) receive.done(closed.AsFailure());
}

}  // namespace offramp::plane
