// Repeats a planned call's exchange without waking JavaScript: Start in, Submit out; Complete in, response out.
// It only peeks until it is sure, so whatever it does not know byte for byte is still there for the sockets' owners.
#include <sys/socket.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <string>
#include <string_view>
#include <unordered_map>

#include "watch.h"

namespace offramp {
namespace {

// When the log is full, the next call goes to JavaScript, which recalls it.
constexpr size_t kMaxLogged = 4096;
constexpr size_t kPeekBytes = 128 * 1024, kMaxStartBytes = 64, kPrefixBytes = 4, kSequenceBytes = 8;
// Tags, from collectives.proto: SessionRequest and SessionResponse, then Start.
constexpr char kId = 0x08, kStart = 0x1a, kGroup = 0x08, kSequence = 0x10, kPlan = 0x18;

double NowMs() {
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Takes a varint field off the front. It is 0 if it is not there, and unsafe integers are left where they are.
uint64_t TakeField(std::string_view& bytes, char tag) {
  if (bytes.empty() || bytes[0] != tag) return 0;
  uint64_t value = 0;
  for (size_t at = 1; at < std::min<size_t>(bytes.size(), 8); at++) {
    value |= uint64_t{bytes[at] & 127u} << (7 * (at - 1));
    if (bytes[at] & 128) continue;
    bytes.remove_prefix(at + 1);
    return value;
  }
  return 0;
}

// What has come, still on the socket; nothing if a descriptor has.
std::string_view Peek(int fd, size_t most) {
  thread_local std::vector<char> buffer(kPeekBytes);
  iovec part{buffer.data(), std::min(most, kPeekBytes)};
  msghdr message{};
  message.msg_iov = &part;
  message.msg_iovlen = 1;
  const ssize_t count = recvmsg(fd, &message, MSG_PEEK | MSG_DONTWAIT);
  return {buffer.data(), count < 0 || (message.msg_flags & MSG_CTRUNC) ? 0 : static_cast<size_t>(count)};
}

void Consume(int fd, std::string_view peeked) { recv(fd, const_cast<char*>(peeked.data()), peeked.size(), 0); }

std::string ToBytes(const Napi::Value& value) {
  const auto bytes = value.As<Napi::Uint8Array>();
  return {reinterpret_cast<const char*>(bytes.Data()), bytes.ByteLength()};
}

// A message that never changes, but for the bytes of a segment in its middle.
struct Pattern {
  explicit Pattern(const Napi::Object& from) : head(ToBytes(from["head"])), tail(ToBytes(from["tail"])) {
    const auto view = from.Get("middle").As<Napi::Uint8Array>();
    middle_bytes = view.ByteLength();
    middle = Napi::Persistent(view);
  }

  size_t size() const { return head.size() + middle_bytes + tail.size(); }

  // False if the segment has been released, which detaches its views.
  bool Reach(iovec& part) const {
    part = {};
    if (middle_bytes == 0) return true;
    Napi::HandleScope scope(middle.Env());
    Napi::Uint8Array view = middle.Value();
    part = {view.Data(), view.ByteLength()};
    return part.iov_len == middle_bytes;
  }

  bool Begins(std::string_view bytes) const {
    return bytes.size() >= size() && bytes.substr(0, head.size()) == head &&
           bytes.substr(head.size() + middle_bytes, tail.size()) == tail;
  }

  std::string head, tail;
  size_t middle_bytes;
  Napi::Reference<Napi::Uint8Array> middle;
};

struct Exchange {
  Pattern submit, complete;
  size_t sequence_at;
  std::string response;
};

}  // namespace

class Relay : public Napi::ObjectWrap<Relay> {
 public:
  explicit Relay(const Napi::CallbackInfo& info)
      : ObjectWrap(info),
        lane_(EndpointOf(info[0])),
        wire_(EndpointOf(info[1])),
        group_(ToSize(info[2])),
        spill_(Napi::Persistent(info[3].As<Napi::Function>())) {}
  ~Relay() override { Disarm(); }

  void Add(const Napi::CallbackInfo& info) {
    const auto from = info[1].As<Napi::Object>();
    Exchange exchange{Pattern(from.Get("submit").As<Napi::Object>()), Pattern(from.Get("complete").As<Napi::Object>()),
                      ToSize(from["sequenceAt"]), ToBytes(from["response"])};
    if (exchange.sequence_at + kSequenceBytes > exchange.submit.head.size()) {
      throw Napi::RangeError::New(info.Env(), "the sequence is not in the head");
    }
    plans_.emplace(ToSize(info[0]), std::move(exchange));
  }

  void Remove(const Napi::CallbackInfo& info) {
    Disarm();
    plans_.erase(ToSize(info[0]));
  }

  void Arm(const Napi::CallbackInfo& info) {
    Disarm();
    sequence_ = ToSize(info[0]);
    lane_->armed.push_back(this);
    wire_->armed.push_back(this);
  }

  Napi::Value Recall(const Napi::CallbackInfo& info) {
    Disarm();
    auto rows = Napi::Float64Array::New(info.Env(), 4 * log_.size());
    const double now = NowMs();
    double* cell = rows.Data();
    for (const Run& run : log_) {
      for (double value : {double(run.plan), double(run.id), now - run.began, run.elapsed}) *cell++ = value;
    }
    log_.clear();
    return rows;
  }

  bool ServesLane(const Endpoint& endpoint) const { return &endpoint == lane_.get(); }
  size_t AwaitedBytes() const { return running_ ? running_->complete.size() : 0; }

  bool TakeStart() {
    if (running_ || !wire_->open || !wire_->only_reading || log_.size() == kMaxLogged) return false;
    const std::string_view peeked = Peek(lane_->fd, kMaxStartBytes);
    uint32_t length;
    if (peeked.size() < kPrefixBytes) return false;
    std::memcpy(&length, peeked.data(), kPrefixBytes);
    if (length != peeked.size() - kPrefixBytes) return false;

    std::string_view rest = peeked.substr(kPrefixBytes);
    const uint64_t id = TakeField(rest, kId), start_bytes = TakeField(rest, kStart);
    if (id == 0 || start_bytes == 0 || start_bytes != rest.size()) return false;
    if (TakeField(rest, kGroup) != group_ || TakeField(rest, kSequence) != sequence_) return false;
    const auto plan = plans_.find(TakeField(rest, kPlan));
    if (plan == plans_.end() || !rest.empty()) return false;

    Pattern& submit = plan->second.submit;
    // A varint may be padded, which keeps the message's length the same.
    for (size_t at = 0; at < kSequenceBytes; at++) {
      submit.head[plan->second.sequence_at + at] = (sequence_ >> (7 * at) & 127) | (at + 1 < kSequenceBytes ? 128 : 0);
    }
    iovec parts[] = {{submit.head.data(), submit.head.size()}, {}, {submit.tail.data(), submit.tail.size()}};
    msghdr message{};
    message.msg_iov = parts;
    message.msg_iovlen = 3;
    const ssize_t sent = submit.Reach(parts[1]) ? sendmsg(wire_->fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) : -1;
    if (sent <= 0) return false;

    Consume(lane_->fd, peeked);
    sequence_++;
    running_ = &plan->second;
    log_.push_back({plan->first, id, NowMs(), -1});
    if (static_cast<size_t>(sent) < submit.size()) Spill(parts, sent);
    return true;
  }

  // Returns how many of those bytes were its own.
  size_t TakeComplete(std::string_view peeked) {
    iovec output;
    if (!running_ || !lane_->AtRest() || !running_->complete.Begins(peeked)) return 0;
    const Pattern& complete = running_->complete;
    if (!complete.Reach(output)) return 0;
    std::copy_n(peeked.data() + complete.head.size(), output.iov_len, static_cast<char*>(output.iov_base));

    response_.assign(kPrefixBytes, 0).push_back(kId);
    uint64_t id = log_.back().id;
    for (; id > 127; id >>= 7) response_.push_back(id | 128);
    response_.push_back(id);
    response_ += running_->response;
    const uint32_t length = response_.size() - kPrefixBytes;
    std::memcpy(response_.data(), &length, kPrefixBytes);
    // A Unix socket takes a message this short whole, or not at all.
    if (send(lane_->fd, response_.data(), response_.size(), MSG_DONTWAIT | MSG_NOSIGNAL) < 0) return 0;

    running_ = nullptr;
    log_.back().elapsed = NowMs() - log_.back().began;
    return complete.size();
  }

 private:
  struct Run {
    uint64_t plan, id;
    double began, elapsed;
  };

  void Disarm() {
    running_ = nullptr;
    for (auto* armed : {&lane_->armed, &wire_->armed}) {
      armed->erase(std::remove(armed->begin(), armed->end(), this), armed->end());
    }
  }

  // The wire's owner queues what its socket did not take.
  void Spill(const iovec (&parts)[3], size_t sent) {
    std::string all;
    for (const iovec& part : parts) all.append(static_cast<char*>(part.iov_base), part.iov_len);
    Napi::HandleScope scope(Env());
    spill_.MakeCallback(Env().Global(), {Napi::Buffer<char>::Copy(Env(), all.data() + sent, all.size() - sent)});
  }

  const std::shared_ptr<Endpoint> lane_, wire_;
  const uint64_t group_;
  Napi::FunctionReference spill_;
  std::unordered_map<uint64_t, Exchange> plans_;
  uint64_t sequence_ = 0;
  const Exchange* running_ = nullptr;
  std::vector<Run> log_;
  std::string response_;
};

bool RunRelays(Endpoint& readable) {
  if (readable.armed.empty() || !readable.AtRest()) return false;
  if (readable.armed[0]->ServesLane(readable)) return readable.armed[0]->TakeStart();

  size_t awaited = 0, taken = 0;
  for (const Relay* relay : readable.armed) awaited += relay->AwaitedBytes();
  if (awaited == 0) return false;
  // An engine answers all of a host's ranks together, in any order.
  const std::string_view peeked = Peek(readable.fd, awaited);
  for (size_t before = -1; taken != before && taken < peeked.size();) {
    before = taken;
    for (Relay* relay : readable.armed) taken += relay->TakeComplete(peeked.substr(taken));
  }
  if (taken > 0) Consume(readable.fd, peeked.substr(0, taken));
  return taken > 0;
}

void ExportRelay(Napi::Env env, Napi::Object exports) {
  exports["Relay"] =
      Relay::DefineClass(env, "Relay",
                         {Relay::InstanceMethod<&Relay::Add>("add"), Relay::InstanceMethod<&Relay::Remove>("remove"),
                          Relay::InstanceMethod<&Relay::Arm>("arm"), Relay::InstanceMethod<&Relay::Recall>("recall")});
}

}  // namespace offramp
