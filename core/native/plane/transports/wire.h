// Records on a TCP connection: a 16-byte header, then perhaps a payload, which is read straight into its destination.
//
//   u8 kind | u8 acks | u48 offset | u32 key | u32 length      (little-endian)
//
// `acks` counts the payloads that the sender has taken since its last record, of those that wait to be acknowledged.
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
  // tcp: the bytes for that place follow, and are acknowledged.
  kWrite,
  // tcp: asks for bytes. Answered, in order, by kData with them or by kRefused.
  kRead,
  kData,
  kRefused,
  // dma: the region `key` can be mapped, and a payload says where; or it no longer may be.
  kShare,
  kUnshare,
  // rdma: `key` is the port to connect to, and a secret to show there follows. On a direct lane, each stripe
  // sends one, and `offset` says how many there are.
  kInvitation,
  // rdma: why the link is closing follows, as text. `key` is 1 if that is a lack of pinned memory.
  kFarewell,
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

// The largest frames hold every rank's counts, when a mismatched alltoall is looked into.
constexpr size_t kMaxFrameBytes = 256 << 20;

// It sends heartbeats, and closes when the other side's stop. It hands frames to the transport's handler by itself.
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
    // `hung_up`: the other side closed it, rather than this side giving up.
    virtual void OnWireClosed(const std::string& reason, bool hung_up) = 0;

   protected:
    ~Reader() = default;
  };

  // A payload that stays where it is until the socket has taken it. The kernel reads a lent one even after that, until
  // the other side has the bytes.
  struct Bulk {
    Header header;
    const uint8_t* data = nullptr;
    bool lend = false;
    std::shared_ptr<void> owner;
    // Not called if the wire closes first.
    std::function<void()> sent;

    size_t length() const { return data ? header.length : 0; }
  };

  // A rank is never lost by silence, as it may be computing, so it has no heartbeats. It is not trusted either: its
  // frames are short, and it is not read while it is far behind with reading.
  enum Peer { kAgent, kRank };

  // Takes the opening's socket.
  Wire(Opening& opening, Reader& reader, Peer peer = kAgent);

  // Small records overtake bulk ones. Each sort keeps its own order.
  void Send(const Header& header, std::string_view payload = {});
  void SendFrame(std::string_view frame) { Send({Kind::kFrame, 0, 0, static_cast<uint32_t>(frame.size())}, frame); }
  void SendBulk(Bulk bulk);
  void Acknowledge();
  void Transmit();
  void Close(const std::string& reason, bool hung_up = false);

  bool open() const { return open_; }
  bool heard() const { return heard_; }
  // One tick passes between any two heartbeats, and a late one makes that two.
  bool quiet() const { return quiet_ticks_ > 2; }
  int socket() const { return socket_.get(); }

  [[noreturn]] static void Reject(const Header& header);

 private:
  static constexpr size_t kHeaderBytes = 16;
  // What follows a header in the same read has to be copied, so this is small beside a chunk.
  static constexpr size_t kScratchBytes = 4096;

  void Append(std::string& out, const Header& header);
  void Beat();
  bool Stalled(ssize_t result);

  void Pace();
  void Flush();
  bool FlushOnce();
  void FinishBulk();

  void Read();
  iovec PayloadRoom();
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

  // Output leaves in this order: `head_`, the rest of the bulk payload that has begun, `small_`, the other bulk ones.
  std::string head_, small_;
  size_t head_sent_ = 0;
  std::deque<Bulk> bulk_;
  bool bulk_begun_ = false;
  size_t bulk_sent_ = 0, bulk_bytes_ = 0;
  // Holds the part of a lent payload that the socket did not take.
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
