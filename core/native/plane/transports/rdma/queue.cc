#include "queue.h"

namespace offramp::plane::rdma {
namespace {

// Timeouts count ticks, as in wire.cc, and restart whenever the other side misses heartbeats. So they can be short, and
// a stalled agent still gets the whole silence limit. kConnectTicks is how long `auto` takes to fall back.
constexpr int kTickMs = 1000, kConnectTicks = 5, kStalledTicks = 12;
// A device flushes a queue in microseconds.
constexpr int kFlushMs = 10;
// The RNR timer code for 0.64 ms. With librdmacm's default, a sender that finds no receive posted would wait 655 ms.
constexpr uint8_t kNotReadyTimer = 12;

}  // namespace

Queue::Queue(Loop& loop, Path path, Backlog& backlog, Transport::Handler& handler, const Wire& wire, Failed failed)
    : path_(std::move(path)),
      backlog_(backlog),
      handler_(handler),
      wire_(wire),
      failed_(std::move(failed)),
      control_buffers_(std::in_place, path_.domain),
      completions_(loop, *path_.domain, [this] { Guard([this] { OnNotified(); }); }),
      connector_(loop, path_, *this, [this](const Loop::Job& job) { Guard(job); }),
      watchdog_(loop, [this] { Guard([this] { Tick(); }); }) {
  watchdog_.Start(kTickMs);
}

void Queue::Close() {
  closed_ = true;
  watchdog_.Stop();
  connector_.Close();
  completions_.Close();
  control_buffers_.reset();
}

void Queue::Guard(const Loop::Job& job) {
  try {
    job();
    Post();
    Report();
  } catch (const std::exception& error) {
    failed_(error);
  }
}

void Queue::Report() {
  while (!closed_ && !backlog_.finished.empty()) backlog_.ReportOne();
  while (!closed_ && !arrivals_.empty()) {
    const Arrival arrival = arrivals_.front();
    arrivals_.pop_front();
    arrival.control ? handler_.OnControl(*arrival.control) : handler_.OnMessage(arrival.ticket, arrival.length);
  }
}

void Queue::Transmit() {
  Guard([] {});
}

ConnectInfo Queue::CreateQueuePair(rdma_cm_id* id) {
  completions_.CreateQueuePair(id, kDepth);
  for (uint32_t index = 0; index < kDepth; index++) PostReceive(index);
  const Remote flush = control_buffers_->pin.RemoteAt(control_buffers_->flush_byte());
  return {received_, flush.offset, flush.key, 0};
}

void Queue::OnConnected(const ConnectInfo& theirs) {
  ibv_qp_attr changes{};
  changes.min_rnr_timer = kNotReadyTimer;
  // A failure is harmless: the connection has already broken, or will only be slower in a burst.
  Lib().ibv_modify_qp(connector_.qp(), &changes, IBV_QP_MIN_RNR_TIMER);
  flush_from_ = {theirs.flush_key, theirs.flush_address};
  backlog_.Resume(theirs.received);
  if (!ever_up_ || backlog_.empty()) stalled_ticks_ = 0;
  up_ = ever_up_ = true;
}

// The other side counts a message as delivered once this device has it, so every receive completion must be collected.
// Receives complete in order, so none can succeed after the first that was flushed.
void Queue::OnBreaking(const std::string& why) {
  up_ = false;
  why_broken_ = why;
  if (error_.empty()) error_ = why;
  ibv_qp_attr changes{};
  changes.qp_state = IBV_QPS_ERR;
  Lib().ibv_modify_qp(connector_.qp(), &changes, IBV_QP_STATE);
  const int64_t until = NowMs() + kFlushMs;
  // Always poll once after the deadline, in case the thread was descheduled.
  for (bool late = false; !late;) {
    late = NowMs() >= until;
    Poll();
    if (flushed_) break;
  }
}

// Discards the old connection's completions, so that they are not mistaken for the next connection's.
void Queue::OnBroken() {
  completions_.Poll([](const ibv_wc&) {});
  backlog_.Rewind();
  error_.clear();
  flushed_ = false;
}

void Queue::Post() {
  if (!watchdog_.running() && !(up_ && backlog_.empty())) watchdog_.Start(kTickMs);
  while (const Work* work = up_ ? backlog_.Next() : nullptr) {
    ibv_sge local = work->local;
    Remote remote = work->remote;
    ibv_wr_opcode opcode = IBV_WR_RDMA_READ;
    switch (work->kind) {
      case Work::kFlush:
        local = control_buffers_->pin.LocalAt(control_buffers_->flush_byte(), 1);
        remote = flush_from_;
        break;
      case Work::kRead:
        break;
      case Work::kWrite:
        opcode = IBV_WR_RDMA_WRITE;
        break;
      case Work::kMessage:
        opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
        break;
      case Work::kControls:
        // Sends complete in order and at most kDepth are posted, so this buffer is free again.
        uint8_t* const buffer = control_buffers_->outbound(control_sends_++ % kDepth);
        local = control_buffers_->pin.LocalAt(buffer, work->controls.size() * sizeof(Control));
        std::memcpy(buffer, work->controls.data(), local.length);
        opcode = IBV_WR_SEND;
    }
    // Soft-RoCE refuses work once the connection has broken, where a card would flush it.
    if (const int code = PostSend(connector_.qp(), opcode, local, remote, work->ticket)) {
      connector_.Restart("ibv_post_send: " + std::generic_category().message(code));
    }
  }
}

// The work request's id is the index of its buffer.
void Queue::PostReceive(uint32_t index) {
  ibv_sge room = control_buffers_->pin.LocalAt(control_buffers_->inbound(index), ControlBuffers::kBufferBytes);
  ibv_recv_wr request{index, nullptr, &room, 1}, *refused;
  const int code = ibv_post_recv(connector_.qp(), &request, &refused);
  if (code != 0) error_ = "ibv_post_recv: " + std::generic_category().message(code);
}

void Queue::OnNotified() {
  completions_.Rearm();
  Poll();
  if (!error_.empty()) connector_.Restart(std::string(error_));
}

void Queue::Poll() {
  completions_.Poll([this](const ibv_wc& completion) {
    const ibv_wc_status status = completion.status;
    if (status != IBV_WC_SUCCESS && error_.empty()) error_ = Lib().ibv_wc_status_str(status);
    if (completion.wr_id != kSendId) {
      OnReceived(completion);
    } else if (status == IBV_WC_SUCCESS || status == IBV_WC_REM_ACCESS_ERR) {
      status == IBV_WC_SUCCESS ? backlog_.Complete() : backlog_.Refuse();
      stalled_ticks_ = 0;
    }
  });
}

void Queue::OnReceived(const ibv_wc& completion) {
  if (completion.status == IBV_WC_LOC_LEN_ERR) throw ProtocolError("too many credits in one send");
  if (completion.status != IBV_WC_SUCCESS) {
    flushed_ = true;
    return;
  }
  received_++;
  const uint32_t length = completion.byte_len;
  if (completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
    arrivals_.push_back({std::nullopt, ntohl(completion.imm_data), length});
  } else {
    if (length == 0 || length % sizeof(Control) != 0) throw ProtocolError("a part of a credit");
    for (size_t at = 0; at < length; at += sizeof(Control)) {
      Control control;
      std::memcpy(&control, control_buffers_->inbound(completion.wr_id) + at, sizeof control);
      arrivals_.push_back({control, 0, 0});
    }
  }
  if (error_.empty()) PostReceive(completion.wr_id);
}

// Post starts the next tick, if there is still something to wait for.
void Queue::Tick() {
  if ((up_ && backlog_.empty()) || wire_.quiet()) {
    stalled_ticks_ = 0;
  } else if (++stalled_ticks_ >= (ever_up_ ? kStalledTicks : kConnectTicks)) {
    if (!ever_up_) throw std::runtime_error("no RDMA connection was made in time; check that the network carries RDMA");
    const std::string stalled = "the RDMA connection has moved nothing for " + std::to_string(kStalledTicks) + " s";
    throw std::runtime_error(why_broken_.empty() ? stalled : stalled + "; it last broke with: " + why_broken_);
  }
}

}  // namespace offramp::plane::rdma
