// The way of work through a device: it is posted, and its completion wakes a loop.
#pragma once

#include "domain.h"

namespace offramp::plane::rdma {

// How many work requests each of a queue pair's two queues holds.
constexpr uint32_t kDepth = 128;

// A failed completion does not say which queue it is from, so the ids of receives are below this.
constexpr uint64_t kSendId = kDepth;

// Returns an errno, or 0.
int PostSend(ibv_qp* qp, ibv_wr_opcode opcode, ibv_sge local, Remote remote, uint32_t immediate = 0);

class Completions {
 public:
  // `notified` must call Rearm, and then Poll. Throws, and Exhausted if it cannot be pinned.
  Completions(Loop& loop, const Domain& domain, Loop::Job notified);

  // Gives a connection a queue pair that reports all its work here. Throws likewise.
  void Equip(rdma_cm_id* id, uint32_t receives);

  void Rearm();
  // Takes at least what was there when it began. Anything later has a notification of its own.
  void Poll(const std::function<void(const ibv_wc&)>& take);
  // The queue pair must be gone. It may be called from `notified`, but not from `take`.
  void Close();

 private:
  [[noreturn]] void ThrowUnmade(const char* call) const;

  const Domain& domain_;
  Owned<ibv_comp_channel, &Library::ibv_destroy_comp_channel> channel_;
  Owned<ibv_cq, &Library::ibv_destroy_cq> cq_;
  Loop::Watch watch_;
};

}  // namespace offramp::plane::rdma
