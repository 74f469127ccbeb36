#include "wire.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>

#include "../../system/truncation.h"

namespace offramp::plane {
namespace {

// As in common/grpc/heartbeat.ts. Silence is counted in ticks and not by the clock, because after this process has been
// frozen, the peer's heartbeats are still waiting unread.
constexpr int kHeartbeatMs = 1000;
// Credits and call limits keep a healthy connection far below these.
constexpr size_t kMaxQueuedBytes = 1 << 30, kMaxQueuedBulks = 1 << 18;
// Limits the reads for one event, so that other connections are not starved.
constexpr int kReadsPerEvent = 16;
// A collected payload grows as it arrives, so a header alone costs little memory.
constexpr size_t kCollectStepBytes = 1 << 20;
constexpr size_t kMaxAcks = 255;
// The longest request has two inline buffers, and two counts for each rank.
constexpr size_t kMaxRequestBytes = 160 << 10, kMaxUnreadByRank = 64 << 20;

void PrepareSocket(int socket) {
  const int on = 1;
  fcntl(socket, F_SETFL, fcntl(socket, F_GETFL) | O_NONBLOCK);
  setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

// Keeps a firewall from forgetting an idle connection. A rank's kernel answers the probes even while the rank computes.
void KeepAlive(int socket) {
  const int on = 1, seconds = 10;
  setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof seconds);
  setsockopt(socket, IPPROTO_TCP, TCP_KEEPINTVL, &seconds, sizeof seconds);
}

// Frees a large string's capacity, which clear() alone would keep after a huge frame.
void Empty(std::string& bytes) {
  if (bytes.capacity() > kCollectStepBytes) std::string().swap(bytes);
  bytes.clear();
}

}  // namespace

Wire::Wire(TransportParams& params, Reader& reader, Peer peer)
    : handler_(params.handler),
      reader_(reader),
      socket_(std::move(params.socket)),
      watch_(params.loop, socket_.get(),
             [this](uint32_t events) {
               if (events & ~EPOLLOUT) Read();
               if (events & EPOLLOUT) Flush();
             }),
      heartbeat_(params.loop, [this] { OnHeartbeatTimer(); }),
      peer_(peer),
      dialled_(params.dialled),
      silent_ticks_(params.silence_seconds) {
  PrepareSocket(socket());
  if (peer_ == kRank) {
    KeepAlive(socket());
    return;
  }
  heartbeat_.Start(kHeartbeatMs);
  // Tells the side that dialled that it was admitted.
  if (!dialled_) Send({});
}

void Wire::Reject(const Header& header) {
  throw ProtocolError("a record of kind " + std::to_string(static_cast<int>(header.kind)));
}

void Wire::Close(const std::string& reason, bool hung_up) {
  if (!std::exchange(open_, false)) return;
  watch_.Stop();
  heartbeat_.Stop();
  // After silence, reset the connection. The owner of zero-copy pages may now change them, so the kernel must not send
  // them.
  const linger at_once{1, 0};
  if (quiet_ticks_ > silent_ticks_) setsockopt(socket(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  socket_ = Descriptor();
  pipe_.reset();
  bulk_.clear();
  reader_.OnWireClosed(reason, hung_up);
}

void Wire::OnHeartbeatTimer() {
  if (++quiet_ticks_ > silent_ticks_) return Close("it has been silent for " + std::to_string(silent_ticks_) + " s");
  Send({});
  heartbeat_.Start(kHeartbeatMs);
}

// Returns whether a system call moved nothing. Closes the wire unless the call would merely have blocked.
bool Wire::Stalled(ssize_t result) {
  if (result > 0) return false;
  if (result == 0 || errno == ECONNRESET || errno == EPIPE) {
    Close("it closed the connection", true);
  } else if (errno != EAGAIN && errno != EINTR) {
    Close(std::generic_category().message(errno));
  }
  return true;
}

void Wire::Append(std::string& out, const Header& header) {
  const uint64_t acks = std::min(acks_, kMaxAcks);
  acks_ -= acks;
  const uint64_t words[] = {static_cast<uint8_t>(header.kind) | acks << 8 | header.offset << 16,
                            header.key | uint64_t{header.length} << 32};
  out.append(reinterpret_cast<const char*>(words), kHeaderBytes);
}

void Wire::Send(const Header& header, std::string_view payload) {
  if (!open_) return;
  Append(small_, header);
  small_ += payload;
  handler_.WantTransmit();
}

void Wire::SendBulk(Bulk bulk) {
  if (!open_) return;
  bulk_bytes_ += bulk.length();
  bulk_.push_back(std::move(bulk));
  handler_.WantTransmit();
}

void Wire::Acknowledge() {
  acks_++;
  handler_.WantTransmit();
}

void Wire::Transmit() {
  if (!full_ && (heard_ || !dialled_)) return Flush();
  if (small_.size() + bulk_bytes_ > kMaxQueuedBytes || bulk_.size() > kMaxQueuedBulks) Close("it has stopped reading");
  if (full_) UpdateWatch();
}

void Wire::UpdateWatch() { watch_.Want(peer_ == kAgent || head_.size() + small_.size() <= kMaxUnreadByRank, full_); }

void Wire::Flush() {
  full_ = false;
  while (open_ && !full_ && FlushOnce()) continue;
  UpdateWatch();
}

// Makes one system call. Returns false if there was nothing to send.
bool Wire::FlushOnce() {
  if (head_.empty() && !bulk_begun_) {
    // Acknowledgements get their own record only if no other record can carry them.
    if (acks_ > 0 && bulk_.empty()) Append(small_, {});
    head_.swap(small_);
    if ((bulk_begun_ = !bulk_.empty())) Append(head_, bulk_.front().header);
    if (head_.empty()) return false;
  }
  Bulk* bulk = bulk_begun_ ? &bulk_.front() : nullptr;
  const size_t head_left = head_.size() - head_sent_, bulk_left = bulk ? bulk->length() - bulk_sent_ : 0;
  if (bulk && bulk->zero_copy && !pipe_) bulk->zero_copy = (pipe_ = Pipe::Take()) != nullptr;
  const bool zero_copy = bulk && bulk->zero_copy;

  ssize_t moved;
  if (zero_copy && head_left == 0) {
    moved = pipe_->Splice(socket(), bulk->data + bulk_sent_, bulk_left);
    if (moved < 0 && errno == ENOTSUP) {
      bulk->zero_copy = false;
      pipe_.reset();
      return true;
    }
    full_ = !pipe_->empty();
  } else {
    iovec parts[] = {{head_.data() + head_sent_, head_left}, {}};
    if (bulk_left > 0 && !zero_copy) parts[1] = {const_cast<uint8_t*>(bulk->data) + bulk_sent_, bulk_left};
    msghdr message{};
    message.msg_iov = parts;
    message.msg_iovlen = 2;
    moved = sendmsg(socket(), &message, MSG_NOSIGNAL | (zero_copy ? MSG_MORE : 0));
    full_ = moved != static_cast<ssize_t>(head_left + parts[1].iov_len);
  }
  if (moved < 0 && errno == EFAULT && bulk) {
    TouchPages(bulk->data + bulk_sent_, bulk_left);
    full_ = true;
    return true;
  }
  if (Stalled(moved)) return true;

  const size_t of_head = std::min<size_t>(moved, head_left);
  bulk_sent_ += moved - of_head;
  if ((head_sent_ += of_head) < head_.size()) return true;
  Empty(head_);
  head_sent_ = 0;
  if (bulk && bulk_sent_ == bulk->length()) FinishBulk();
  return true;
}

void Wire::FinishBulk() {
  const Bulk bulk = std::move(bulk_.front());
  bulk_.pop_front();
  bulk_bytes_ -= std::exchange(bulk_sent_, 0);
  bulk_begun_ = false;
  if (pipe_) Pipe::Give(std::move(pipe_));
  if (bulk.sent) bulk.sent();
}

iovec Wire::PayloadBuffer() {
  if (!payload_.follows) return {};
  if (payload_.into) return {payload_.into + filled_, header_.length - filled_};
  if (filled_ == collected_.size()) collected_.resize(std::min<size_t>(header_.length, filled_ + kCollectStepBytes));
  return {collected_.data() + filled_, collected_.size() - filled_};
}

// One readv takes the rest of a payload, and the records after it.
void Wire::Read() {
  for (int reads = 0; open_ && reads < kReadsPerEvent; reads++) {
    iovec parts[] = {PayloadBuffer(), {scratch_ + kept_, kScratchBytes - kept_}};
    if (payload_.follows && filled_ + parts[0].iov_len < header_.length) parts[1] = {};
    const ssize_t count = readv(socket(), parts, 2);
    if (count < 0 && errno == EFAULT) return TouchPages(static_cast<uint8_t*>(parts[0].iov_base), parts[0].iov_len);
    if (Stalled(count)) return;
    quiet_ticks_ = 0;
    if (!std::exchange(heard_, true)) {
      handler_.OnOpened();
      handler_.WantTransmit();
    }
    const size_t bytes = count, wanted = parts[0].iov_len;
    try {
      if (payload_.follows) Fill(std::min(bytes, wanted));
      if (bytes > wanted) Parse(kept_ + bytes - wanted);
    } catch (const ProtocolError& error) {
      return Close(std::string("it broke the protocol: ") + error.what());
    }
    if (bytes < wanted + parts[1].iov_len) return;
  }
}

void Wire::Parse(size_t end) {
  size_t at = 0;
  while (open_ && end - at >= kHeaderBytes) {
    Begin(scratch_ + at);
    at += kHeaderBytes;
    if (!open_) return;
    const iovec room = PayloadBuffer();
    const size_t copied = std::min(room.iov_len, end - at);
    std::copy_n(scratch_ + at, copied, static_cast<uint8_t*>(room.iov_base));
    at += copied;
    Fill(copied);
  }
  kept_ = end - at;
  std::memmove(scratch_, scratch_ + at, kept_);
}

void Wire::Begin(const uint8_t* bytes) {
  uint64_t words[2];
  std::memcpy(words, bytes, kHeaderBytes);
  header_ = {Kind(bytes[0]), words[0] >> 16, static_cast<uint32_t>(words[1]), static_cast<uint32_t>(words[1] >> 32)};
  const bool is_frame = header_.kind == Kind::kFrame;
  if (header_.length > (peer_ == kRank ? kMaxRequestBytes : is_frame ? kMaxFrameBytes : kMaxTransferBytes)) {
    throw ProtocolError("a record of " + std::to_string(header_.length) + " bytes");
  }
  if (bytes[1] > 0) reader_.OnAcks(bytes[1]);
  payload_ = is_frame || header_.kind == Kind::kHeartbeat ? Payload{is_frame} : reader_.OnHeader(header_);
}

void Wire::Fill(size_t bytes) {
  if (payload_.follows && (filled_ += bytes) < header_.length) return;
  payload_ = {};
  filled_ = 0;
  if (header_.kind == Kind::kFrame) {
    handler_.OnFrame(std::exchange(collected_, {}));
  } else if (header_.kind != Kind::kHeartbeat) {
    reader_.OnRecord(header_, std::exchange(collected_, {}));
  }
}

}  // namespace offramp::plane
