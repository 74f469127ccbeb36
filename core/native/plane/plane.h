// The data plane of one agent. Its owner decides what is to be done, and calls it from one thread, the main one.
// Those calls only queue their work, and never call back: Drive does the work, and reports the events.
#pragma once

#include "direct/lane.h"
#include "worker.h"

namespace offramp::plane {

class Plane final : Worker::Listener, Group::Host, Lane::Host {
 public:
  struct Activity {
    uint64_t transfers;
    bool busy;
    // As Transport::IsQuiet, of the primary.
    bool quiet;
  };

  Plane(Events& events, const Kernels& kernels, size_t staging_bytes, uint32_t threads, int silence_seconds);
  ~Plane();

  // Drive is due when this is readable, with `ready` set; and after any other call. It returns within a millisecond or
  // so, and the descriptor stays readable if work is left. It must not be called from an event.
  int fd() const { return main_->loop.fd(); }
  void Drive(bool ready);
  // Runs a job from Drive. Any thread may call it.
  void Post(Loop::Job job) { main_->loop.Post(std::move(job)); }

  // Opens a link's primary, and returns the link's id. What is done to a link that has closed has no effect.
  uint32_t Open(std::shared_ptr<Link> link, Descriptor socket, bool dialled);
  // Null once it has closed.
  std::shared_ptr<Link> Find(uint32_t link) const;
  void Send(uint32_t link, std::string frame) override;
  // A secondary that is `served` only answers the other side's reads and writes, and needs no thread of its own.
  void Attach(uint32_t link, uint32_t stripe, Descriptor socket, bool dialled, bool served);
  void Refuse(uint32_t link, uint32_t stripe, const std::string& reason);
  Activity ActivityOf(uint32_t link) const;
  // What a group waits for on the primaries: "data" or "credit", and from which peer.
  std::vector<std::pair<const char*, std::string>> Awaited(uint64_t key) const;
  Closure Close(uint32_t link, const std::string& reason);

  // Like Open, for a direct lane that this side has dialled. Of the frames that are sent on it, it takes only
  // Completes. The lane outlasts its link, so that its records can be read, until it is dropped.
  uint32_t OpenLane(std::shared_ptr<Link> link, Descriptor socket, const std::string& user, size_t max_calls);
  // Null once it has been dropped.
  Lane* FindLane(uint32_t link) const;
  void DropLane(uint32_t link);
  Totals TakeTotals() { return std::exchange(totals_, {}); }

  // Says that frames on a link come from that peer; and whether, for now, anything for the peer may go that way.
  void Route(const std::string& peer, uint32_t link, bool usable);

  void OpenGroup(GroupTerms terms);
  // Null once it has been closed.
  Group* FindGroup(const std::string& id) const override;
  void CloseGroup(const std::string& id);

  // The task's buffers must have been checked. Throws if a thread cannot start.
  void Start(std::shared_ptr<const Task> task, Progress progress) override;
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
    Progress progress;
    // Stripes that have yet to come so far.
    size_t unfenced, unreleased;
    bool stopped = false;
  };

  Worker& WorkerAt(uint32_t stripe);
  // Each worker that has started.
  void TellAll(const std::function<void(Worker&)>& job);
  void SendToPeer(const std::string& peer, std::string frame) override;
  void Respond(uint32_t link, std::string response) override;
  void Probe(uint32_t link, Done done) override;
  Transport* PrimaryOf(uint32_t link) const;
  bool TakeFrame(uint32_t link, std::string_view bytes);
  Closure Finish(uint32_t link, Closure closure);

  void OnOpened(uint32_t link) override;
  void OnFrame(uint32_t link, const std::string& frame) override;
  void OnClosed(uint32_t link, uint32_t stripe, const Closure& closure) override;
  void OnSecondaryNeeded(uint32_t link, uint32_t stripe) override;
  void OnPeerNeeded(uint64_t group, const std::string& peer) override { events_.PeerNeeded(group, peer); }
  void OnFailed(const Task* task, const Fault& fault) override;
  void OnSettled(const Task* task, bool fenced, bool released) override;
  void OnCrowded() override;

  Events& events_;
  Worker::Shared shared_;
  Eager eager_;
  size_t plan_bytes_ = 0;
  // By stripe. Each but the first starts when it is first needed.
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
