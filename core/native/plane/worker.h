// One core's share of the data plane: a loop, its connections, its staging and its executor. Worker 0 runs on the main
// thread, and has the primaries. Each other has a thread of its own, and shares nothing with the rest but links and
// tasks.
#pragma once

#include <thread>

#include "execution/executor.h"

namespace offramp::plane {

class Worker final : Connection::Owner, Executor::Host {
 public:
  // Worker calls these on the main thread, as deferred jobs.
  class Listener {
   public:
    virtual void OnOpened(uint32_t link) = 0;
    virtual void OnFrame(uint32_t link, const std::string& frame) = 0;
    virtual void OnClosed(uint32_t link, uint32_t stripe, const Closure& closure) = 0;
    virtual void OnSecondaryNeeded(uint32_t link, uint32_t stripe) = 0;
    virtual void OnPeerNeeded(uint64_t group, const std::string& peer) = 0;
    virtual void OnFailed(const Task* task, const Fault& fault) = 0;
    virtual void OnSettled(const Task* task, bool fenced, bool released) = 0;
    virtual void OnCrowded() = 0;

   protected:
    ~Listener() = default;
  };

  // Which link leads to each peer. The main thread changes it.
  class Routes {
   public:
    void Set(const std::string& peer, std::shared_ptr<Link> link);
    std::shared_ptr<Link> Find(const std::string& peer) const;

   private:
    mutable std::mutex mutex_;
    std::unordered_map<std::string, std::shared_ptr<Link>> links_;
  };

  struct Shared {
    Listener& listener;
    const Kernels& kernels;
    Budget budget;
    Routes routes;
    const int silence_seconds;
  };

  // `main` is null for worker 0. The others start their thread.
  Worker(Shared& shared, uint32_t stripe, Worker* main);
  // Ends the thread, and closes its connections.
  ~Worker();

  // From the main thread: has this worker run a job.
  void Tell(Loop::Job job) { main_ == this ? loop.Defer(std::move(job)) : loop.Post(std::move(job)); }

  // The rest is for its own thread.

  // Does what is due, but for a bounded amount of copying. Returns whether more is left.
  bool Turn();
  void Transmit();

  // A worker has one connection on a link, that of its own stripe. But on a host, worker 0 serves every stripe's.
  void Open(std::shared_ptr<Link> link, uint32_t stripe, Descriptor socket, bool dialled);
  Connection* Find(const Link& link) override;
  // Returns whether every connection on it was fenced.
  bool Close(const Link& link, const std::string& reason);

  Loop loop;
  Staging staging;
  Executor executor;

 private:
  using Key = std::pair<uint32_t, uint32_t>;

  void TellMain(Loop::Job job) { main_ == this ? loop.Defer(std::move(job)) : main_->loop.Post(std::move(job)); }
  void RunThread();
  void CloseAll();

  void OnOpened(Connection& connection) override;
  void OnFrame(Connection& connection, std::string frame) override;
  void WantTransmit(Connection& connection) override;
  void OnClosed(Connection& connection, const Closure& closure) override;

  Connection* Reach(const std::shared_ptr<Link>& link) override;
  std::shared_ptr<Link> Route(uint64_t group, const std::string& peer) override;
  void OnFailed(const Task* task, const Fault& fault) override;
  void OnSettled(const Task* task, bool fenced, bool released) override;

  Shared& shared_;
  Listener& listener_;
  const uint32_t stripe_;
  Worker* const main_;
  // The open ones, by link and stripe.
  std::map<Key, std::shared_ptr<Connection>> connections_;
  std::vector<Key> transmitting_;
  bool ending_ = false;
  std::thread thread_;
};

}  // namespace offramp::plane
