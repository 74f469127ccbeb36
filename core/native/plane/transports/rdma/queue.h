// One stripe's queue pair and completion queue.
//
// A transfer that meets a dead key ends its connection, yet that is normal here: a rank may die at any moment. So the
// queue outlives its connections, and posts its backlog again on the next.
#pragma once

#include "../wire.h"
#include "backlog.h"
#include "connector.h"

namespace offramp::plane::rdma {

class Queue final : Connector::Owner {
 public:
  // Gets what ends the queue, and must call Close.
  using Failed = std::function<void(const std::exception&)>;

  // Throws, and Exhausted if it cannot be pinned.
  Queue(Loop& loop, Path path, Backlog& backlog, Transport::Handler& handler, const Wire& wire, Failed failed);

  uint16_t Listen(const Secret& secret) { return connector_.Listen(secret); }
  void Dial(uint16_t port, const Secret& secret) { connector_.Dial(port, secret); }

  // Hands the device what the backlog has gained.
  void Transmit();
  // Once it returns, neither side reaches the other's memory through it. It may be called from a callback.
  void Close();

 private:
  // A control, or else a message.
  struct Arrival {
    std::optional<Control> control;
    uint32_t ticket, length;
  };

  Greeting Equip(rdma_cm_id* id) override;
  void OnConnected(const Greeting& theirs) override;
  void OnBreaking(const std::string& why) override;
  void OnBroken() override;

  // Everything that the loop starts goes through this. Callbacks run only at its end, when they can disturb nothing.
  void Guard(const Loop::Job& job);
  void Report();

  void Post();
  void PostReceive(uint32_t index);
  void OnNotified();
  void Poll();
  void OnReceived(const ibv_wc& completion);
  void Tick();

  const Path path_;
  Backlog& backlog_;
  Transport::Handler& handler_;
  const Wire& wire_;
  const Failed failed_;

  // Members are destroyed last to first, which is the order that verbs demand.
  std::optional<Mailbox> mailbox_;
  Completions completions_;
  Connector connector_;
  Loop::Timer watchdog_;

  // Of the present connection. `error_` is its first.
  bool up_ = false, flushed_ = false;
  std::string error_;
  Remote flush_from_;

  uint64_t received_ = 0, letters_ = 0;
  std::deque<Arrival> arrivals_;
  bool ever_up_ = false, closed_ = false;
  int stalled_ticks_ = 0;
  std::string why_broken_;
};

}  // namespace offramp::plane::rdma
