// The data plane of one agent: a C++ library, with no Node in it, that moves and reduces every byte. Its owner, the
// agent's TypeScript, makes the decisions and calls Plane from one thread, the main thread. Those calls only queue work
// and never call back. Drive does the work, and reports to the owner through events.h.
//
// An allreduce of a direct rank takes this path:
// 1. transports/wire.cc reads the rank's request, and Plane::OnFrame passes it to the rank's Lane.
// 2. direct/lane.cc checks the call and turns it into a Submit. Other ranks' Submits come from their host's agent,
//    through Plane::TakeFrame.
// 3. collectives/group.cc waits for all of this engine's ranks, and looks up the program for the call's shape.
//    TypeScript compiles the program if the shape is new.
// 4. collectives/agreement.h checks with the other engines that all ranks made the same call. A small payload travels
//    in this round (collectives/eager.h) and skips steps 5 and 6.
// 5. Plane::Start gives the program to one Worker for each stripe. In each, execution/executor.cc loads chunks from the
//    ranks into staging slots, exchanges and reduces them, and stores the results.
// 6. transports/connection.cc matches each send with its receive, and a Transport (transports/link.h) moves the bytes.
// 7. When every stripe has finished and flushed its stores, Group::Complete answers the rank through its Lane.
#pragma once

#include "direct/lane.h"
#include "worker.h"

namespace offramp::plane {

class Plane final : Worker::Listener, Group::Owner, Lane::Owner {
 public:
  struct Activity {
    uint64_t transfers;
    bool busy;
    // Transport::IsQuiet of the primary connection.
    bool quiet;
  };

  Plane(Events& events, const Kernels& kernels, size_t staging_bytes, uint32_t threads, int silence_seconds);
  ~Plane();

  // Call Drive(true) when fd() is readable, and Drive(false) after any other method. Drive returns within about a
  // millisecond, and fd() stays readable if work is left. An event handler must not call Drive.
  int fd() const { return main_->loop.fd(); }
  void Drive(bool ready);
  // Runs a job from Drive. Any thread may call it.
  void Post(Loop::Job job) { main_->loop.Post(std::move(job)); }

  // Opens a link's primary connection, and returns the link's id. Calls on a closed link have no effect.
  uint32_t Open(std::shared_ptr<Link> link, Descriptor socket, bool dialled);
  // Null once the link has closed.
  std::shared_ptr<Link> Find(uint32_t link) const;
  void Send(uint32_t link, std::string frame) override;
  // Adds a stripe's secondary connection. A `served` connection only answers the other side's reads and writes, so the
  // main thread runs it.
  void Attach(uint32_t link, uint32_t stripe, Descriptor socket, bool dialled, bool served);
  // Fails the steps that wait for that stripe's secondary connection.
  void Refuse(uint32_t link, uint32_t stripe, const std::string& reason);
  Activity ActivityOf(uint32_t link) const;
  // Lists what a group waits for on the primary connections: "data" or "credit", and from which peer.
  std::vector<std::pair<const char*, std::string>> Awaited(uint64_t key) const;
  CloseInfo Close(uint32_t link, const std::string& reason);

  // Like Open, for a direct lane that this side has dialled. Send accepts only Complete frames for it. The Lane
  // outlives its link until DropLane, so that its records can still be read.
  uint32_t OpenLane(std::shared_ptr<Link> link, Descriptor socket, const std::string& user, size_t max_calls);
  // Null after DropLane.
  Lane* FindLane(uint32_t link) const;
  void DropLane(uint32_t link);
  Totals TakeTotals() { return std::exchange(totals_, {}); }

  // Records that the link leads to `peer`. The plane sends to the peer over it only while it is `usable`.
  void Route(const std::string& peer, uint32_t link, bool usable);

  void OpenGroup(GroupConfig config);
  // Null after CloseGroup.
  Group* FindGroup(const std::string& id) const override;
  void CloseGroup(const std::string& id);

  // The task's buffers must have been checked. Throws if a thread cannot start.
  void Start(std::shared_ptr<const Task> task, TaskCallbacks callbacks) override;
  void Stop(const Task* task) override;
  uint64_t NewQueue() override { return ++queues_; }

  uint32_t threads() const { return workers_.size(); }
  size_t staged_bytes() const { return shared_.budget.mapped.load(std::memory_order_relaxed); }

 private:
  struct LinkEntry {
    std::shared_ptr<Link> link;
    std::string peer;
  };

  struct Running {
    std::shared_ptr<const Task> task;
    TaskCallbacks callbacks;
    // How many stripes have not yet reached the fence, and how many still hold staging.
    size_t unfenced, unreleased;
    bool stopped = false;
  };

  Worker& WorkerAt(uint32_t stripe);
  // Runs the job on every worker that has started.
  void EnqueueOnAll(const std::function<void(Worker&)>& job);
  void SendToPeer(const std::string& peer, std::string frame) override;
  void Respond(uint32_t link, std::string response) override;
  void Probe(uint32_t link, Done done) override;
  Transport* PrimaryOf(uint32_t link) const;
  bool TakeFrame(uint32_t link, std::string_view bytes);
  CloseInfo FinishClose(uint32_t link, CloseInfo closure);

  void OnOpened(uint32_t link) override;
  void OnFrame(uint32_t link, const std::string& frame) override;
  void OnClosed(uint32_t link, uint32_t stripe, const CloseInfo& closure) override;
  void OnSecondaryNeeded(uint32_t link, uint32_t stripe) override;
  void OnPeerNeeded(uint64_t group, const std::string& peer) override { events_.PeerNeeded(group, peer); }
  void OnFailed(const Task* task, const Fault& fault) override;
  void OnStripeDone(const Task* task, bool fenced, bool released) override;
  void OnStagingPressure() override;

  Events& events_;
  Worker::Shared shared_;
  Eager eager_;
  size_t program_bytes_ = 0;
  // Indexed by stripe. Worker 0 always exists, and the others start when first needed.
  std::vector<std::unique_ptr<Worker>> workers_;
  Worker* main_;
  std::unordered_map<uint32_t, LinkEntry> links_;
  std::map<std::string, std::shared_ptr<Group>, std::less<>> groups_;
  std::unordered_map<uint32_t, std::shared_ptr<Lane>> lanes_;
  // By user.
  std::map<std::string, std::weak_ptr<Lane::Account>> accounts_;
  Totals totals_;
  std::unordered_map<const Task*, Running> running_;
  uint32_t last_link_ = 0;
  uint64_t queues_ = 0;
};

}  // namespace offramp::plane
