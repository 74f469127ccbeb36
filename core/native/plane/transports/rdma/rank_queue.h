// One stripe's queue pair to a direct rank, used only for reads and writes. It posts no receives, and its protection
// domain has no key that the rank could use. The rank may be computing and so cannot reconnect: the first break is
// final.
#pragma once

#include "backlog.h"
#include "connector.h"

namespace offramp::plane::rdma {

class RankQueue final : Connector::Owner {
 public:
  // Receives the reason that the queue has ended, and must call Close.
  using Ended = std::function<void(const CloseInfo&)>;

  // Throws, and Exhausted if it cannot be pinned.
  RankQueue(Loop& loop, Path path, Backlog& backlog, int silence_seconds, Ended ended);

  uint16_t Listen(const Secret& secret) { return connector_.Listen(secret); }

  // Posts the backlog's new work.
  void Transmit();
  // After Close, the device touches no slot. It may be called from a callback.
  void Close();

 private:
  ConnectInfo CreateQueuePair(rdma_cm_id* id) override;
  void OnConnected(const ConnectInfo& theirs) override;
  void OnBreaking(const std::string& why) override;
  void OnBroken() override {}

  // Wraps every event handler. It runs the callbacks last, when the queue's state is consistent.
  void Guard(const Loop::Job& job);
  void Post();
  void OnCompleted(const ibv_wc& completion);
  void Break(std::string why);
  void Tick();
  void ReportBreak();

  const Path path_;
  Backlog& backlog_;
  const int stalled_ticks_;
  const Ended ended_;

  // Members are destroyed last to first, which is the order that verbs demand.
  std::optional<Pin> flush_into_;
  Completions completions_;
  Connector connector_;
  Loop::Timer watchdog_;

  Remote flush_from_;
  int attempts_ = 0;
  // Ticks since the last completion, or since the connection broke.
  int ticks_ = 0;
  bool up_ = false, closed_ = false;
  // `error_` is set once the connection has broken. `refused_` means that the rank's device refused the oldest work.
  std::string error_;
  bool refused_ = false;
  std::optional<CloseInfo> closure_;
};

}  // namespace offramp::plane::rdma
