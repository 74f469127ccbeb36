#include "connector.h"

#include <fcntl.h>
#include <sys/random.h>

#include <algorithm>

namespace offramp::plane::rdma {
namespace {

constexpr int kResolveMs = 2000;
// The kernel repeats a lost request only after about 5 s. This wait doubles twice, in case the listener is merely slow.
constexpr int kRedialMs = 1000;
constexpr int kRejectedMs = 100;
// The protocol's maximum. As an RNR retry count, it means no limit.
constexpr uint8_t kRetries = 7;
constexpr int kBacklog = 8;
// Limits the events handled at once, so that other connections are not starved.
constexpr int kMaxEventsAtOnce = 16;

}  // namespace

Secret NewSecret() {
  Secret secret;
  Checked(getrandom(secret.data(), secret.size(), 0), "getrandom");
  return secret;
}

CloseInfo ClosureFor(const std::exception& error) {
  const bool malformed = dynamic_cast<const ProtocolError*>(&error);
  return {(malformed ? "it broke the protocol: " : "") + std::string(error.what()), false,
          dynamic_cast<const Exhausted*>(&error) != nullptr};
}

Connector::Connector(Loop& loop, const Path& path, Owner& owner, const Guard& guard)
    : path_(path),
      owner_(owner),
      events_(CheckedPointer(Lib().rdma_create_event_channel(), "rdma_create_event_channel")),
      watch_(loop, events_->fd, [this, guard](uint32_t) { guard([this] { TakeEvents(); }); }),
      redial_(loop, [this, guard] {
        guard([this] {
          // If this process was frozen, the answer may be waiting unread.
          TakeEvents();
          if (!up_ && !redial_.running()) Restart("its listener does not answer");
        });
      }) {
  Checked(fcntl(events_->fd, F_SETFL, O_NONBLOCK), "fcntl");
}

Id Connector::NewId() {
  rdma_cm_id* made;
  Checked(Lib().rdma_create_id(events_.get(), &made, nullptr, RDMA_PS_TCP), "rdma_create_id");
  Id id(made);
  // It has an effect only before the route is resolved.
  uint8_t traffic_class = path_.traffic_class;
  Checked(Lib().rdma_set_option(made, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &traffic_class, sizeof traffic_class),
          "setting the traffic class");
  return id;
}

uint16_t Connector::Listen(const Secret& secret) {
  secret_ = secret;
  listener_ = NewId();
  Checked(Lib().rdma_bind_addr(listener_.get(), Address(path_.domain->local).raw()), "rdma_bind_addr");
  Checked(Lib().rdma_listen(listener_.get(), kBacklog), "rdma_listen");
  return ntohs(Lib().rdma_get_src_port(listener_.get()));
}

void Connector::Dial(uint16_t port, const Secret& secret) {
  secret_ = secret;
  port_ = port;
  DialAgain();
}

void Connector::DialAgain() {
  attempt_++;
  id_ = NewId();
  Address from = path_.domain->local, to = path_.remote.WithPort(port_);
  Checked(Lib().rdma_resolve_addr(id_.get(), from.raw(), to.raw(), kResolveMs), "rdma_resolve_addr");
  redial_.Start(kRedialMs << std::min(unanswered_++, 2));
}

void Connector::Restart(const std::string& why) {
  Drop(why);
  if (port_ != 0) DialAgain();
}

void Connector::Drop(const std::string& why) {
  const bool has_qp = qp() != nullptr;
  up_ = false;
  if (has_qp) owner_.OnBreaking(why);
  id_.reset();
  if (has_qp) owner_.OnBroken();
}

void Connector::Close() {
  watch_.Stop();
  redial_.Stop();
  id_.reset();
  listener_.reset();
  events_.reset();
}

void Connector::TakeEvents() {
  for (int taken = 0; taken < kMaxEventsAtOnce; taken++) {
    rdma_cm_event* event;
    if (Lib().rdma_get_cm_event(events_.get(), &event) < 0) {
      if (errno != EAGAIN && errno != EINTR) Checked(-1, "rdma_get_cm_event");
      return;
    }
    const rdma_cm_event_type type = event->event;
    rdma_cm_id* const id = event->id;
    std::optional<Hello> hello;
    // The transport pads private data with zeros.
    if (const rdma_conn_param& params = event->param.conn;
        params.private_data && params.private_data_len >= sizeof(Hello)) {
      std::memcpy(&hello.emplace(), params.private_data, sizeof(Hello));
    }
    // Destroying an id waits for its events to be acknowledged.
    Lib().rdma_ack_cm_event(event);
    if (type == RDMA_CM_EVENT_DEVICE_REMOVAL) throw std::runtime_error("the RDMA device was removed");
    if (type == RDMA_CM_EVENT_CONNECT_REQUEST) {
      OnRequest(Id(id), hello);
    } else if (id == id_.get()) {
      OnEvent(type, hello);
    }
  }
}

void Connector::OnEvent(rdma_cm_event_type type, const std::optional<Hello>& hello) {
  switch (type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
      Checked(Lib().rdma_resolve_route(id_.get(), kResolveMs), "rdma_resolve_route");
      return;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
      Checked(Start(Lib().rdma_connect), "rdma_connect");
      return;
    case RDMA_CM_EVENT_ESTABLISHED:
      if (port_ != 0) {
        if (!KnowsSecret(hello)) throw ProtocolError("an RDMA connection was accepted without the secret");
        theirs_ = hello->info;
      }
      redial_.Stop();
      unanswered_ = 0;
      up_ = ever_up_ = true;
      return owner_.OnConnected(theirs_);
    case RDMA_CM_EVENT_TIMEWAIT_EXIT:
      return;
    default:
      break;
  }
  const std::string why = Lib().rdma_event_str(type);
  if (up_ || port_ == 0) return Restart(why);
  // A rejection is worth a retry. The listener is either closing, and about to say why, or mistook a reused queue pair
  // number for a stale connection.
  if (!ever_up_ && type != RDMA_CM_EVENT_REJECTED) {
    throw std::runtime_error("cannot make an RDMA connection to " + path_.remote.ip() + ": " + why);
  }
  Drop(why);
  redial_.Start(kRejectedMs);
}

void Connector::OnRequest(Id id, const std::optional<Hello>& hello) {
  if (!KnowsSecret(hello) || hello->attempt <= attempt_) {
    Lib().rdma_reject(id.get(), nullptr, 0);
    return;
  }
  Drop("the other side connected again");
  attempt_ = hello->attempt;
  theirs_ = hello->info;
  id_ = std::move(id);
  try {
    Checked(Start(Lib().rdma_accept), "rdma_accept");
  } catch (const std::system_error& error) {
    // The dialler has given this request up already, and is making another.
    if (error.code().value() != EINVAL) throw;
    Drop(error.what());
  }
}

// Compares in constant time.
bool Connector::KnowsSecret(const std::optional<Hello>& hello) const {
  if (!hello) return false;
  uint8_t difference = 0;
  for (size_t at = 0; at < secret_.size(); at++) difference |= hello->secret[at] ^ secret_[at];
  return difference == 0;
}

int Connector::Start(decltype(Library::rdma_connect) start) {
  const Hello hello{secret_, attempt_, owner_.CreateQueuePair(id_.get())};
  rdma_conn_param params{};
  params.private_data = &hello;
  params.private_data_len = sizeof hello;
  params.responder_resources = RDMA_MAX_RESP_RES;
  params.initiator_depth = RDMA_MAX_INIT_DEPTH;
  params.retry_count = params.rnr_retry_count = kRetries;
  return start(id_.get(), &params);
}

}  // namespace offramp::plane::rdma
