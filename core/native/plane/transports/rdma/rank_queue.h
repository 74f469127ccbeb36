// One stripe's queue pair to a direct rank. It only reads and writes. It posts no receive, and its domain has no key
// that the rank could use. The rank may be computing, and so cannot connect again: the first break is final.
#pragma once

#include "backlog.h"
#include "connector.h"

namespace offramp::plane::rdma {

class RankQueue final : Connector::Owner {
 public:
  // Gets what ends the queue, and must call Close.
  using Ended = std::function<void(const Closure&)>;

  // Throws, and Exhausted if it cannot be pinned.
  RankQueue(Loop& loop, Path path, Backlog& backlog, int silence_seconds, Ended ended);

  uint16_t Listen(const Secret& secret) { return connector_.Listen(secret); }

  // Hands the device what the backlog has gained.
  void Transmit();
  // Once it returns, the device touches no slot. It may be called from a callback.
  void Close();

 private:
  Greeting Equip(rdma_cm_id* id) override;
  void OnConnected(const Greeting& theirs) override;
  void OnBreaking(const std::string& why) override;
  void OnBroken() override {}

  // Everything that the loop starts goes through this. Callbacks run only at its end, when they can disturb nothing.
  void Guard(const Loop::Job& job);
  void Post();
  void OnCompleted(const ibv_wc& completion);
  void Break(std::string why);
  void Tick();
  void GiveVerdict();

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
  // Since the last completion, or since it broke.
  int ticks_ = 0;
  bool up_ = false, closed_ = false;
  // Set once it has broken. `refused_` means that the rank's device refused the oldest work.
  std::string error_;
  bool refused_ = false;
  std::optional<Closure> closure_;
};

}  // namespace offramp::plane::rdma
