// The tcp link, which works anywhere. The receiver's kernel copies every byte. The sender's kernel copies only small
// payloads: large ones are sent zero-copy, and their pages are reused only after the other side has acknowledged them.
#include <cstring>

#include "regions.h"
#include "wire.h"

namespace offramp::plane {
namespace {

// Below this size, the extra system calls and the acknowledgement cost more than the copy.
constexpr size_t kMinZeroCopyBytes = 64 * 1024;
// A header has 48 bits for the offset, so a larger one would wrap around. No region is that long.
constexpr uint64_t kMaxOffset = (uint64_t{1} << 48) - 1;

class TcpTransport final : public Transport, Wire::Reader {
 public:
  TcpTransport(TransportParams& params, const Regions& granted)
      : handler_(params.handler), granted_(granted), wire_(params, *this) {}

  void SendFrame(std::string frame) override { wire_.SendFrame(frame); }

  void Read(const SlotSpan& into, Remote from, Done done) override {
    if (from.offset > kMaxOffset) return done({Failure::kRefused, {}});
    reads_.push_back({into, std::move(done)});
    wire_.Send({Kind::kRead, from.offset, from.key, static_cast<uint32_t>(into.length)});
  }

  void Write(const SlotSpan& from, Remote to, Done done) override {
    if (to.offset > kMaxOffset) return done({Failure::kRefused, {}});
    SendStaged({Kind::kWrite, to.offset, to.key}, from, true, std::move(done));
  }

  void SendControl(const Control& control) override {
    controls_.append(reinterpret_cast<const char*>(&control), sizeof control);
    if (controls_.size() + sizeof control > kMaxTransferBytes) SendControls();
    handler_.WantTransmit();
  }

  void SendMessage(const SlotSpan& from, const Control& credit, Done done) override {
    const bool zero_copy = from.length >= kMinZeroCopyBytes;
    SendStaged({Kind::kMessage, zero_copy, credit.ticket}, from, zero_copy, std::move(done));
  }

  bool IsQuiet() const override { return wire_.quiet(); }

  void Transmit() override {
    if (!controls_.empty()) SendControls();
    wire_.Transmit();
  }

  void Close(const std::string& reason) override { wire_.Close(reason); }

 private:
  struct Reading {
    SlotSpan into;
    Done done;
  };

  struct Sending {
    bool awaits_ack, writes;
    Done done;
  };

  void SendControls() {
    wire_.Send({Kind::kControls, 0, 0, static_cast<uint32_t>(controls_.size())}, controls_);
    controls_.clear();
  }

  void SendStaged(Header header, const SlotSpan& from, bool awaits_ack, Done done) {
    header.length = from.length;
    unsent_.push_back({awaits_ack, header.kind == Kind::kWrite, std::move(done)});
    wire_.SendBulk({header, from.data, from.length >= kMinZeroCopyBytes, nullptr, [this] { OnSent(); }});
  }

  void OnSent() {
    Sending sending = std::move(unsent_.front());
    unsent_.pop_front();
    if (!sending.awaits_ack) return sending.done({});
    unacked_.push_back(std::move(sending));
  }

  void OnAcks(size_t count) override {
    if (count > unacked_.size()) Reader::OnAcks(count);
    for (; count > 0; count--) {
      const Done done = std::move(unacked_.front().done);
      unacked_.pop_front();
      done({});
    }
  }

  Wire::Payload OnHeader(const Header& header) override {
    switch (header.kind) {
      case Kind::kWrite:
        // A write may race with the revocation of its region. That is not an error, and the payload is read and
        // dropped.
        written_ = granted_.Find({header.key, header.offset}, header.length);
        return {true, written_.data};
      case Kind::kRead:
        return {};
      case Kind::kData:
      case Kind::kRefused:
        if (reads_.empty() || reads_.front().into.length != header.length) throw ProtocolError("an answer to no read");
        return {header.kind == Kind::kData, reads_.front().into.data};
      case Kind::kControls:
        if (header.length % sizeof(Control) != 0) throw ProtocolError("a part of a credit");
        return {true};
      case Kind::kMessage:
        return {true, handler_.ReceiveBuffer(header.key, header.length)};
      default:
        Wire::Reject(header);
    }
  }

  void OnRecord(const Header& header, std::string collected) override {
    switch (header.kind) {
      case Kind::kWrite:
        written_ = {};
        return wire_.Acknowledge();
      case Kind::kRead:
        return Answer(header);
      case Kind::kControls:
        for (size_t at = 0; at < collected.size(); at += sizeof(Control)) {
          Control control;
          std::memcpy(&control, collected.data() + at, sizeof control);
          handler_.OnControl(control);
        }
        return;
      case Kind::kMessage:
        if (header.offset == 1) wire_.Acknowledge();
        return handler_.OnMessage(header.key, header.length);
      default: {
        const Done done = std::move(reads_.front().done);
        reads_.pop_front();
        done({header.kind == Kind::kData ? Failure::kNone : Failure::kRefused, {}});
      }
    }
  }

  void Answer(Header header) {
    Region part = granted_.Find({header.key, header.offset}, header.length);
    if (!part.data) {
      header.kind = Kind::kRefused;
      return wire_.SendBulk({header, nullptr, false, nullptr, nullptr});
    }
    // Zero-copy is safe here: nobody may change a buffer until its reader is done, and a memfd's pages never pass to
    // another segment.
    const bool zero_copy = header.length >= kMinZeroCopyBytes && part.fd >= 0;
    sent_zero_copy_ |= zero_copy;
    header.kind = Kind::kData;
    wire_.SendBulk({header, part.data, zero_copy, std::move(part.owner), nullptr});
  }

  void OnWireClosed(const std::string& reason, bool hung_up) override {
    bool writing = false;
    for (const auto* queue : {&unacked_, &unsent_}) {
      for (const Sending& sending : *queue) writing |= sending.writes;
    }
    written_ = {};
    const CloseInfo closure{reason, hung_up || !(sent_zero_copy_ || writing)};
    handler_.OnClosed(closure);
    for (const Reading& reading : std::exchange(reads_, {})) reading.done(closure.AsFailure());
    for (auto* queue : {&unacked_, &unsent_}) {
      for (const Sending& sending : std::exchange(*queue, {})) sending.done(closure.AsFailure());
    }
  }

  Handler& handler_;
  const Regions& granted_;
  std::deque<Reading> reads_;
  std::deque<Sending> unsent_, unacked_;
  std::string controls_;
  // Keeps the target of an incoming write mapped.
  Region written_;
  // After a zero-copy send of granted pages, the kernel may still transmit them, including any later changes.
  bool sent_zero_copy_ = false;
  Wire wire_;
};

class TcpLink final : public Link {
 public:
  std::unique_ptr<Transport> Open(TransportParams params) override {
    return std::make_unique<TcpTransport>(params, granted_);
  }
  bool NeedsSecondaries() const override { return true; }

  Remote Grant(uint32_t id, const Region& region) override {
    granted_.Add(id, region);
    return {id, 0};
  }
  void Revoke(uint32_t id) override { granted_.Remove(id); }
  void RevokeAll() override { granted_.Clear(); }

 private:
  Regions granted_;
};

}  // namespace

std::shared_ptr<Link> MakeTcpLink() { return std::make_shared<TcpLink>(); }

}  // namespace offramp::plane
