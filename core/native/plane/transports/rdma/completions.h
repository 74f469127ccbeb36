// Posts work requests, and delivers their completions as events of a loop, so that an idle agent sleeps.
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

  // Creates the connection's queue pair on this completion queue. Throws as the constructor does.
  void CreateQueuePair(rdma_cm_id* id, uint32_t receives);

  void Rearm();
  // Handles at least the completions that were already queued. Later completions cause a new notification.
  void Poll(const std::function<void(const ibv_wc&)>& take);
  // The queue pair must have been destroyed. Close may be called from `notified`, but not from `take`.
  void Close();

 private:
  [[noreturn]] void ThrowCreateError(const char* call) const;

  const Domain& domain_;
  Owned<ibv_comp_channel, &Library::ibv_destroy_comp_channel> channel_;
  Owned<ibv_cq, &Library::ibv_destroy_cq> cq_;
  Loop::Watch watch_;
};

}  // namespace offramp::plane::rdma
