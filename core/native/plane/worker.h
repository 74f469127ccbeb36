// One thread's part of the data plane: an event loop, connections, staging and an executor. Worker n runs stripe n.
// Worker 0 runs on the main thread and has the primary connections, and every other worker has its own thread. Workers
// share only links, tasks and `Shared`. They pass each other jobs under a mutex, and no atomic variable publishes other
// memory.
#pragma once

#include <thread>

#include "execution/executor.h"

namespace offramp::plane {

class Worker final : Connection::Owner, Executor::Owner {
 public:
  // Worker calls these on the main thread, as deferred jobs.
  class Listener {
   public:
    virtual void OnOpened(uint32_t link) = 0;
    virtual void OnFrame(uint32_t link, const std::string& frame) = 0;
    virtual void OnClosed(uint32_t link, uint32_t stripe, const CloseInfo& closure) = 0;
    virtual void OnSecondaryNeeded(uint32_t link, uint32_t stripe) = 0;
    virtual void OnPeerNeeded(uint64_t group, const std::string& peer) = 0;
    virtual void OnFailed(const Task* task, const Fault& fault) = 0;
    virtual void OnStripeDone(const Task* task, bool fenced, bool released) = 0;
    virtual void OnStagingPressure() = 0;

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

  // `main` is worker 0, or null when constructing worker 0. Every other worker starts its thread here.
  Worker(Shared& shared, uint32_t stripe, Worker* main);
  // Ends the thread, and closes its connections.
  ~Worker();

  // Queues a job for this worker. Only the main thread calls it.
  void Enqueue(Loop::Job job) { main_ == this ? loop.Defer(std::move(job)) : loop.Post(std::move(job)); }

  // Only the worker's own thread may use the members below.

  // Runs deferred jobs, does a bounded amount of copying, and transmits. Returns whether work is left.
  bool RunOnce();
  void Transmit();

  // A worker has one connection on each link, for its own stripe. On a host, worker 0 serves the connections of all
  // stripes.
  void Open(std::shared_ptr<Link> link, uint32_t stripe, Descriptor socket, bool dialled);
  Connection* Find(const Link& link) override;
  // Closes this worker's connections on the link, and returns whether all were fenced.
  bool Close(const Link& link, const std::string& reason);

  Loop loop;
  Staging staging;
  Executor executor;

 private:
  using Key = std::pair<uint32_t, uint32_t>;

  void EnqueueOnMain(Loop::Job job) { main_ == this ? loop.Defer(std::move(job)) : main_->loop.Post(std::move(job)); }
  void RunThread();
  void CloseAll();

  void OnOpened(Connection& connection) override;
  void OnFrame(Connection& connection, std::string frame) override;
  void WantTransmit(Connection& connection) override;
  void OnClosed(Connection& connection, const CloseInfo& closure) override;

  Connection* FindOrConnect(const std::shared_ptr<Link>& link) override;
  std::shared_ptr<Link> LinkToPeer(uint64_t group, const std::string& peer) override;
  void OnFailed(const Task* task, const Fault& fault) override;
  void OnStripeDone(const Task* task, bool fenced, bool released) override;

  Shared& shared_;
  Listener& listener_;
  const uint32_t stripe_;
  Worker* const main_;
  // The open connections, by link id and stripe.
  std::map<Key, std::shared_ptr<Connection>> connections_;
  std::vector<Key> transmitting_;
  bool ending_ = false;
  std::thread thread_;
};

}  // namespace offramp::plane
