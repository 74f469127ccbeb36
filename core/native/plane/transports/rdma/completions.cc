#include "completions.h"

#include <fcntl.h>

namespace offramp::plane::rdma {
namespace {

constexpr int kPollBatch = 32;

// Queues use the completion vectors round-robin, to spread their interrupts over the cores.
int NextVector(const ibv_context* device) {
  static std::atomic<unsigned> queues{0};
  return queues.fetch_add(1, std::memory_order_relaxed) % std::max(device->num_comp_vectors, 1);
}

}  // namespace

int PostSend(ibv_qp* qp, ibv_wr_opcode opcode, ibv_sge local, Remote remote, uint32_t immediate) {
  ibv_send_wr request{}, *refused;
  request.wr_id = kSendId;
  request.opcode = opcode;
  request.imm_data = htonl(immediate);
  request.sg_list = &local;
  // Some devices treat a length of 0 as 2 GiB.
  request.num_sge = local.length > 0;
  request.wr.rdma = {remote.offset, remote.key};
  return ibv_post_send(qp, &request, &refused);
}

Completions::Completions(Loop& loop, const Domain& domain, Loop::Job notified)
    : domain_(domain),
      channel_(CheckedPointer(Lib().ibv_create_comp_channel(domain.pd()->context), "ibv_create_comp_channel")),
      watch_(loop, channel_->fd, [notified = std::move(notified)](uint32_t) { notified(); }) {
  Checked(fcntl(channel_->fd, F_SETFL, O_NONBLOCK), "fcntl");
  ibv_context* const device = channel_->context;
  cq_.reset(Lib().ibv_create_cq(device, 2 * kDepth, nullptr, channel_.get(), NextVector(device)));
  if (!cq_) ThrowCreateError("ibv_create_cq");
  CheckCode(ibv_req_notify_cq(cq_.get(), 0), "ibv_req_notify_cq");
}

void Completions::ThrowCreateError(const char* call) const {
  if (errno == ENOMEM || errno == EPERM) domain_.ThrowExhausted("a queue");
  throw std::system_error(errno, std::generic_category(), call);
}

void Completions::CreateQueuePair(rdma_cm_id* id, uint32_t receives) {
  ibv_qp_init_attr queues{};
  queues.send_cq = queues.recv_cq = cq_.get();
  queues.cap = {kDepth, receives, 1, 1, 0};
  queues.qp_type = IBV_QPT_RC;
  queues.sq_sig_all = 1;
  if (Lib().rdma_create_qp(id, domain_.pd(), &queues) < 0) ThrowCreateError("rdma_create_qp");
}

// Must come before polling, or a completion in between would wake nobody.
void Completions::Rearm() {
  ibv_cq* cq;
  void* context;
  if (Lib().ibv_get_cq_event(channel_.get(), &cq, &context) == 0) {
    Lib().ibv_ack_cq_events(cq, 1);
    CheckCode(ibv_req_notify_cq(cq, 0), "ibv_req_notify_cq");
  } else if (errno != EAGAIN && errno != EINTR) {
    Checked(-1, "ibv_get_cq_event");
  }
}

void Completions::Poll(const std::function<void(const ibv_wc&)>& take) {
  ibv_wc batch[kPollBatch];
  for (uint32_t taken = 0; taken < 2 * kDepth; taken += kPollBatch) {
    const int count = ibv_poll_cq(cq_.get(), kPollBatch, batch);
    if (count < 0) throw std::runtime_error("the RDMA completion queue has failed");
    for (int at = 0; at < count; at++) take(batch[at]);
    if (count < kPollBatch) return;
  }
}

void Completions::Close() {
  watch_.Stop();
  cq_.reset();
  channel_.reset();
}

}  // namespace offramp::plane::rdma
