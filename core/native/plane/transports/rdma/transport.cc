#include "transport.h"

namespace offramp::plane::rdma {
namespace {

constexpr size_t kMaxCloseReasonBytes = 1024;

}  // namespace

RdmaTransport::RdmaTransport(TransportParams& params, std::function<Path()> find_path)
    : loop_(params.loop),
      handler_(params.handler),
      find_path_(std::move(find_path)),
      dialled_(params.dialled),
      slots_(params.staging),
      invitation_timer_(loop_, [this] { Fail(ProtocolError("no invitation came")); }),
      wire_(params, *this) {
  try {
    // The invitation comes with the first heartbeat, so this deadline catches only a peer that sends nothing but
    // heartbeats.
    dialled_ ? invitation_timer_.Start(2000 * params.silence_seconds) : Invite();
  } catch (const std::exception& error) {
    Fail(error);
  }
}

const Path& RdmaTransport::path() { return path_ ? *path_ : path_.emplace(find_path_()); }

Queue& RdmaTransport::MakeQueue() {
  return queue_.emplace(loop_, path(), backlog_, handler_, wire_, [this](const std::exception& error) { Fail(error); });
}

void RdmaTransport::Invite() {
  const Secret secret = NewSecret();
  const uint16_t port = MakeQueue().Listen(secret);
  wire_.Send({Kind::kInvitation, 0, port, sizeof secret}, {reinterpret_cast<const char*>(&secret), sizeof secret});
}

void RdmaTransport::Read(const SlotSpan& into, Remote from, Done done) {
  Add({Work::kRead, slots_.Local(path().domain, into), from, std::move(done)});
}

void RdmaTransport::Write(const SlotSpan& from, Remote to, Done done) {
  Add({Work::kWrite, slots_.Local(path().domain, from), to, std::move(done)});
}

// A write completes when the other device has it, possibly before it is in memory. A frame on TCP could overtake the
// write, but a read on the same queue pair cannot.
void RdmaTransport::Flush(Done done) { Add({Work::kFlush, {}, {}, std::move(done)}); }

Remote RdmaTransport::Expose(const SlotSpan& room, uint64_t group) { return slots_.Expose(path().domain, room, group); }

void RdmaTransport::SendMessage(const SlotSpan& from, const Control& credit, Done done) {
  Add({Work::kMessage, slots_.Local(path().domain, from), {credit.key, credit.offset}, std::move(done), credit.ticket});
}

void RdmaTransport::Add(Work work) {
  backlog_.Add(std::move(work));
  handler_.WantTransmit();
}

void RdmaTransport::SendControl(const Control& control) {
  backlog_.Add(control);
  handler_.WantTransmit();
}

void RdmaTransport::Transmit() {
  if (queue_) queue_->Transmit();
  if (wire_.open()) wire_.Transmit();
}

void RdmaTransport::Fail(const std::exception& error) {
  if (closure_) return;
  closure_ = ClosureFor(error);
  Close(std::string(closure_->reason));
}

// Sends the reason, because the other side may have to explain why it has no RDMA. The other side treats that record as
// a fence, so the queue is closed first.
void RdmaTransport::Close(const std::string& reason) {
  if (!wire_.open()) return;
  if (!closure_) closure_ = {reason};
  if (queue_) queue_->Close();
  const std::string text = reason.substr(0, kMaxCloseReasonBytes);
  wire_.Send({Kind::kCloseReason, 0, closure_->exhausted, static_cast<uint32_t>(text.size())}, text);
  wire_.Transmit();
  wire_.Close(reason);
}

Wire::Payload RdmaTransport::OnHeader(const Header& header) {
  const bool invites = header.kind == Kind::kInvitation && dialled_ && !queue_ && header.length == sizeof(Secret) &&
                       header.key > 0 && header.key <= UINT16_MAX;
  if (!invites && !(header.kind == Kind::kCloseReason && header.length <= kMaxCloseReasonBytes)) Wire::Reject(header);
  return {true};
}

void RdmaTransport::OnRecord(const Header& header, std::string collected) {
  if (header.kind == Kind::kCloseReason) {
    // The text is shown on terminals, so remove control characters.
    std::replace_if(
        collected.begin(), collected.end(), [](uint8_t byte) { return byte < ' ' || byte > '~'; }, '?');
    closure_ = {"the other side says: " + collected, true, header.key == 1};
    return wire_.Close(closure_->reason, true);
  }
  invitation_timer_.Stop();
  Secret secret;
  std::memcpy(secret.data(), collected.data(), secret.size());
  try {
    MakeQueue().Dial(header.key, secret);
  } catch (const std::exception& error) {
    Fail(error);
  }
}

void RdmaTransport::OnWireClosed(const std::string& reason, bool hung_up) {
  invitation_timer_.Stop();
  if (queue_) queue_->Close();
  slots_.Clear();
  if (!closure_) closure_ = {reason};
  // Nothing can reach this side's memory now. But this side's writes may still be in flight until the other side has
  // closed too.
  closure_->fenced = hung_up || !backlog_.writing();
  handler_.OnClosed(*closure_);
  for (const Done& done : backlog_.Abandon()) done(closure_->AsFailure());
}

}  // namespace offramp::plane::rdma
