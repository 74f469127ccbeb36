// Repeats a planned call's exchange without waking JavaScript: Start in, Submit out; Complete in, response out.
// It only peeks until it is sure, so whatever it does not know byte for byte is still there for JavaScript.
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>
#include <unordered_map>

#include "driver.h"

namespace offramp::binding {
namespace {

// When the log is full, the next call goes to JavaScript, which recalls it.
constexpr size_t kMaxLogged = 4096;
constexpr size_t kMaxStartBytes = 64, kPrefixBytes = 4, kSequenceBytes = 8;
// Tags, from collectives.proto: SessionRequest and SessionResponse, then Start.
constexpr char kId = 0x08, kStart = 0x1a, kGroup = 0x08, kSequence = 0x10, kPlan = 0x18;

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
std::string_view Peek(int fd, char (&buffer)[kMaxStartBytes]) {
  iovec part{buffer, sizeof buffer};
  msghdr message{};
  message.msg_iov = &part;
  message.msg_iovlen = 1;
  const ssize_t count = recvmsg(fd, &message, MSG_PEEK | MSG_DONTWAIT);
  return {buffer, count < 0 || (message.msg_flags & MSG_CTRUNC) ? 0 : static_cast<size_t>(count)};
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

  bool Matches(std::string_view bytes) const {
    return bytes.size() == size() && bytes.substr(0, head.size()) == head &&
           bytes.substr(head.size() + middle_bytes) == tail;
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
        driver_(DriverOf(info[0])),
        link_(ToWhole(info[1])),
        lane_(ToExternal<std::shared_ptr<Endpoint>>(info[2])),
        group_(ToWhole(info[3])) {}
  ~Relay() override { Disarm(); }

  void Add(const Napi::CallbackInfo& info) {
    const auto from = info[1].As<Napi::Object>();
    Exchange exchange{Pattern(from.Get("submit").As<Napi::Object>()), Pattern(from.Get("complete").As<Napi::Object>()),
                      ToWhole(from["sequenceAt"]), ToBytes(from["response"])};
    if (exchange.sequence_at + kSequenceBytes > exchange.submit.head.size()) {
      throw Napi::RangeError::New(info.Env(), "the sequence is not in the head");
    }
    plans_.emplace(ToWhole(info[0]), std::move(exchange));
  }

  void Remove(const Napi::CallbackInfo& info) {
    Disarm();
    plans_.erase(ToWhole(info[0]));
  }

  void Arm(const Napi::CallbackInfo& info) {
    Disarm();
    sequence_ = ToWhole(info[0]);
    armed_ = true;
    lane_->serve = [this] { return TakeStart(); };
  }

  Napi::Value Recall(const Napi::CallbackInfo& info) {
    Disarm();
    auto rows = Napi::Float64Array::New(info.Env(), 4 * log_.size());
    const int64_t now = NowUs();
    double* cell = rows.Data();
    for (const Run& run : log_) {
      for (double value : {double(run.plan), double(run.id), (now - run.began_us) / 1e3, run.elapsed_ms})
        *cell++ = value;
    }
    log_.clear();
    return rows;
  }

  bool TakeStart() {
    if (running_ || !lane_->AtRest() || log_.size() == kMaxLogged) return false;
    char buffer[kMaxStartBytes];
    const std::string_view peeked = Peek(lane_->fd, buffer);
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
    iovec input;
    if (!submit.Reach(input)) return false;
    std::string frame;
    frame.reserve(submit.size());
    frame.append(submit.head).append(static_cast<char*>(input.iov_base), input.iov_len).append(submit.tail);

    sequence_++;
    running_ = &plan->second;
    log_.push_back({plan->first, id, NowUs(), -1});
    driver_->relays.push_back(this);
    recv(lane_->fd, buffer, peeked.size(), 0);
    // Driving may run JavaScript, and so be the end of this relay.
    const std::shared_ptr<Driver> driver = driver_;
    driver->plane.Send(link_, std::move(frame));
    driver->Drive(false);
    return true;
  }

  bool TakeComplete(uint32_t link, std::string_view frame) {
    iovec output;
    const Pattern& complete = running_->complete;
    if (link != link_ || !lane_->AtRest() || !complete.Matches(frame) || !complete.Reach(output)) return false;
    std::copy_n(frame.data() + complete.head.size(), output.iov_len, static_cast<char*>(output.iov_base));

    response_.assign(kPrefixBytes, 0).push_back(kId);
    uint64_t id = log_.back().id;
    for (; id > 127; id >>= 7) response_.push_back(id | 128);
    response_.push_back(id);
    response_ += running_->response;
    const uint32_t length = response_.size() - kPrefixBytes;
    std::memcpy(response_.data(), &length, kPrefixBytes);
    // A Unix socket takes a message this short whole, or not at all.
    if (send(lane_->fd, response_.data(), response_.size(), MSG_DONTWAIT | MSG_NOSIGNAL) < 0) return false;

    log_.back().elapsed_ms = (NowUs() - log_.back().began_us) / 1e3;
    StopAwaiting();
    return true;
  }

 private:
  struct Run {
    uint64_t plan, id;
    int64_t began_us;
    double elapsed_ms;
  };

  void StopAwaiting() {
    std::vector<Relay*>& relays = driver_->relays;
    if (std::exchange(running_, nullptr)) relays.erase(std::find(relays.begin(), relays.end(), this));
  }

  void Disarm() {
    StopAwaiting();
    if (std::exchange(armed_, false)) lane_->serve = nullptr;
  }

  const std::shared_ptr<Driver> driver_;
  const uint32_t link_;
  const std::shared_ptr<Endpoint> lane_;
  const uint64_t group_;
  bool armed_ = false;
  std::unordered_map<uint64_t, Exchange> plans_;
  uint64_t sequence_ = 0;
  const Exchange* running_ = nullptr;
  std::vector<Run> log_;
  std::string response_;
};

bool OfferToRelays(Driver& driver, uint32_t link, std::string_view frame) {
  for (Relay* relay : driver.relays) {
    if (relay->TakeComplete(link, frame)) return true;
  }
  return false;
}

void ExportRelay(Napi::Env env, Napi::Object exports) {
  exports["Relay"] =
      Relay::DefineClass(env, "Relay",
                         {Relay::InstanceMethod<&Relay::Add>("add"), Relay::InstanceMethod<&Relay::Remove>("remove"),
                          Relay::InstanceMethod<&Relay::Arm>("arm"), Relay::InstanceMethod<&Relay::Recall>("recall")});
}

}  // namespace offramp::binding
