// Records on a TCP connection: a 16-byte header and an optional payload, which is read straight into its destination.
//
//   u8 kind | u8 acks | u48 offset | u32 key | u32 length      (little-endian)
//
// `acks` acknowledges that many payloads, which the sender of the record has received since its last record.
#pragma once

#include <sys/uio.h>

#include <deque>
#include <memory>
#include <string>

#include "link.h"
#include "pipe.h"

namespace offramp::plane {

enum class Kind : uint8_t {
  kHeartbeat,
  // An encoded Frame follows.
  kFrame,
  // tcp: the bytes to write at `key` and `offset` follow. The receiver acknowledges them.
  kWrite,
  // tcp: a read request. Requests are answered in order, by kData with the bytes or by kRefused.
  kRead,
  kData,
  kRefused,
  // dma: kShare says that the region `key` may be mapped, and its payload says where to find it. kUnshare revokes that.
  kShare,
  kUnshare,
  // rdma: `key` is the port to connect to, and the secret for that connection follows. On a direct lane, each stripe
  // sends one invitation, and `offset` is the number of stripes.
  kInvitation,
  // rdma: the reason for closing follows, as text. `key` is 1 if memory could not be pinned.
  kCloseReason,
  // tcp: any number of Control follow.
  kControls,
  // tcp: the message for the ticket `key` follows. It is acknowledged if `offset` is 1.
  kMessage,
  // dma, on a direct lane: `offset` is where to map the gate, and `key` is a pid; see dma_lane.cc.
  kGate,
};

struct Header {
  Kind kind = Kind::kHeartbeat;
  uint64_t offset = 0;
  uint32_t key = 0, length = 0;
};

// The largest frames hold every rank's counts, to diagnose a mismatched alltoall.
constexpr size_t kMaxFrameBytes = 256 << 20;

// A Wire sends heartbeats, and closes when the other side's heartbeats stop. It passes frames to the transport's
// handler, and all other records to its Reader.
class Wire {
 public:
  // What follows a header: nothing, a payload for the wire to collect, or one to read into `into`.
  struct Payload {
    bool follows = false;
    uint8_t* into = nullptr;
  };

  // Throwing ProtocolError closes the wire.
  class Reader {
   public:
    virtual Payload OnHeader(const Header& header) = 0;
    // The whole record has come.
    virtual void OnRecord(const Header& header, std::string collected) = 0;
    virtual void OnAcks(size_t) { throw ProtocolError("an acknowledgement of nothing"); }
    // `hung_up` is true if the other side closed the connection.
    virtual void OnWireClosed(const std::string& reason, bool hung_up) = 0;

   protected:
    ~Reader() = default;
  };

  // A payload that is sent from its own buffer, which must not change until the socket has taken it. With `zero_copy`,
  // the buffer must not change until the other side has received it.
  struct Bulk {
    Header header;
    const uint8_t* data = nullptr;
    bool zero_copy = false;
    std::shared_ptr<void> owner;
    // Not called if the wire closes first.
    std::function<void()> sent;

    size_t length() const { return data ? header.length : 0; }
  };

  // A rank has no heartbeats, because it may be computing. It is also untrusted: its frames must be short, and the wire
  // stops reading from a rank that leaves too many responses unread.
  enum Peer { kAgent, kRank };

  // Takes over `params.socket`.
  Wire(TransportParams& params, Reader& reader, Peer peer = kAgent);

  // Small records may overtake bulk records. Each of the two kinds stays in order.
  void Send(const Header& header, std::string_view payload = {});
  void SendFrame(std::string_view frame) { Send({Kind::kFrame, 0, 0, static_cast<uint32_t>(frame.size())}, frame); }
  void SendBulk(Bulk bulk);
  void Acknowledge();
  void Transmit();
  void Close(const std::string& reason, bool hung_up = false);

  bool open() const { return open_; }
  bool heard() const { return heard_; }
  // One tick normally passes between two heartbeats, and two ticks if a heartbeat is late.
  bool quiet() const { return quiet_ticks_ > 2; }
  int socket() const { return socket_.get(); }

  [[noreturn]] static void Reject(const Header& header);

 private:
  static constexpr size_t kHeaderBytes = 16;
  // Payload bytes that arrive in the same read as their header must be copied, so this is much smaller than a chunk.
  static constexpr size_t kScratchBytes = 4096;

  void Append(std::string& out, const Header& header);
  void OnHeartbeatTimer();
  bool Stalled(ssize_t result);

  void UpdateWatch();
  void Flush();
  bool FlushOnce();
  void FinishBulk();

  void Read();
  iovec PayloadBuffer();
  void Parse(size_t end);
  void Begin(const uint8_t* header);
  void Fill(size_t bytes);

  Transport::Handler& handler_;
  Reader& reader_;
  Descriptor socket_;
  Loop::Watch watch_;
  Loop::Timer heartbeat_;
  const Peer peer_;
  const bool dialled_;
  const int silent_ticks_;
  bool open_ = true, heard_ = false;
  int quiet_ticks_ = 0;

  // Output is sent in this order: `head_`, the rest of the current bulk payload, `small_`, and the other bulk records.
  std::string head_, small_;
  size_t head_sent_ = 0;
  std::deque<Bulk> bulk_;
  bool bulk_begun_ = false;
  size_t bulk_sent_ = 0, bulk_bytes_ = 0;
  // Holds the part of a zero-copy payload that the socket did not take.
  std::unique_ptr<Pipe> pipe_;
  size_t acks_ = 0;
  bool full_ = false;

  uint8_t scratch_[kScratchBytes];
  // The bytes of an unfinished header, at the start of `scratch_`.
  size_t kept_ = 0;
  Header header_;
  Payload payload_;
  size_t filled_ = 0;
  std::string collected_;
};

}  // namespace offramp::plane
