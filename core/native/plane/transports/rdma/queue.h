// One stripe's queue pair and completion queue, between two agents.
//
// A transfer with a destroyed key breaks its connection. That is normal here, because a rank may die at any moment. So
// the queue reconnects and posts its backlog again, and other groups see only a pause.
#pragma once

#include "../wire.h"
#include "backlog.h"
#include "connector.h"

namespace offramp::plane::rdma {

class Queue final : Connector::Owner {
 public:
  // Receives the error that ends the queue, and must call Close.
  using Failed = std::function<void(const std::exception&)>;

  // Throws, and Exhausted if it cannot be pinned.
  Queue(Loop& loop, Path path, Backlog& backlog, Transport::Handler& handler, const Wire& wire, Failed failed);

  uint16_t Listen(const Secret& secret) { return connector_.Listen(secret); }
  void Dial(uint16_t port, const Secret& secret) { connector_.Dial(port, secret); }

  // Posts the backlog's new work.
  void Transmit();
  // After Close, neither side can reach the other's memory through this queue. It may be called from a callback.
  void Close();

 private:
  // A control, or else a message.
  struct Arrival {
    std::optional<Control> control;
    uint32_t ticket, length;
  };

  ConnectInfo CreateQueuePair(rdma_cm_id* id) override;
  void OnConnected(const ConnectInfo& theirs) override;
  void OnBreaking(const std::string& why) override;
  void OnBroken() override;

  // Wraps every event handler. It runs the callbacks last, when the queue's state is consistent.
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
  std::optional<ControlBuffers> control_buffers_;
  Completions completions_;
  Connector connector_;
  Loop::Timer watchdog_;

  // The state of the current connection. `error_` is its first error.
  bool up_ = false, flushed_ = false;
  std::string error_;
  Remote flush_from_;

  uint64_t received_ = 0, control_sends_ = 0;
  std::deque<Arrival> arrivals_;
  bool ever_up_ = false, closed_ = false;
  int stalled_ticks_ = 0;
  std::string why_broken_;
};

}  // namespace offramp::plane::rdma
