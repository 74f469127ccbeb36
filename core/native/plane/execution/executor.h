// Runs one stripe's passes of every task. core/schedules/schedule.ts defines the steps and their ordering rules.
//
// Work calls MakeProgress for each ready task. That starts passes (StartPass) and issues their steps in order (Advance,
// Issue) until a step must wait for a slot. Arithmetic runs at once. Loads, stores, sends and receives go to a
// connection (Transfer), and their completions make the task ready again.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <set>
#include <unordered_map>

#include "../transports/connection.h"
#include "task.h"

namespace offramp::plane {

class Executor {
 public:
  class Owner {
   public:
    // This stripe's open connection on a link, or null.
    virtual Connection* Find(const Link& link) = 0;
    // Like Find, but requests a missing connection. Resume is called when the connection may have opened.
    virtual Connection* FindOrConnect(const std::shared_ptr<Link>& link) = 0;
    // The link to a peer, or null. A missing link is requested in the same way.
    virtual std::shared_ptr<Link> LinkToPeer(uint64_t group, const std::string& peer) = 0;

    // These report one stripe's part of TaskCallbacks.
    virtual void OnFailed(const Task* task, const Fault& fault) = 0;
    virtual void OnStripeDone(const Task* task, bool fenced, bool released) = 0;

   protected:
    ~Owner() = default;
  };

  Executor(Owner& owner, uint32_t stripe, const Kernels& kernels, Budget& budget, Staging& staging)
      : owner_(owner), stripe_(stripe), kernels_(kernels), budget_(budget), staging_(staging) {}

  void Start(std::shared_ptr<const Task> task);
  void Stop(const Task* task);

  // Resume retries the steps that wait for a connection. Refuse fails the steps that wait for a connection on `link`.
  void Resume();
  void Refuse(const Link& link, const Failure& failure);

  // Copies and reduces at most about `bytes`, so that the thread soon polls its sockets again.
  void Work(int64_t bytes);
  bool HasWork() const { return !ready_.empty(); }

 private:
  struct Run;

  struct Pass {
    Run& run;
    const Block& block;
    const uint64_t repeat;
    // Whether the slots come from the budget, and not from the queue's reserve.
    const bool borrowed;
    // Indexed by step: the number of each send and receive among the task's messages with that peer.
    std::vector<uint64_t> messages{};
    size_t next = 0;
    // A slot is taken when a step first needs it.
    SlotSpan slots[kSlotsPerPass] = {};
    // Counts of unfinished transfers: all, the loads, and the readers and writers of each slot.
    int unfinished = 0, loads = 0, readers[kSlotsPerPass] = {}, writers[kSlotsPerPass] = {};
  };

  // One stripe of one task.
  struct Run {
    Executor& executor;
    const std::shared_ptr<const Task> task;
    // The next pass to start.
    size_t block = 0;
    uint64_t repeat = 0;
    std::list<Pass> passes{};
    // Messages so far, by peer.
    std::vector<uint64_t> sent{}, received{};
    // The links that the run has sent or received on, and the links that it has stored through and not yet flushed.
    std::set<std::shared_ptr<Link>> message_links{}, unflushed_links{};
    // Unfinished loads, stores and flushes.
    int buffer_transfers = 0;
    bool ready = false, queued = true, stopped = false, cancelled = false, fenced = false;
  };

  struct Queue {
    // The runs that still have passes to start.
    std::deque<Run*> runs;
    uint32_t running = 0;
    bool reserve_taken = false;
  };

  // A step that waits for a connection. `link` is null while the peer has no route.
  struct Awaited {
    const Step* step;
    std::shared_ptr<Link> link;
  };

  void Wake(Run& run);
  // A null `step` means that the flush of `link` failed.
  void Fail(Run& run, const Failure& failure, const Step* step, uint32_t link = 0);
  void MakeProgress(Run& run);
  bool StartPass(Run& run);
  void EndPass(Pass& pass);
  void Dequeue(Run& run);
  void WakeQueue(uint64_t id);
  void FlushAndReport(Run& run);

  void Advance(Pass& pass);
  static bool MustWait(const Pass& pass, const Step& step);
  bool Issue(Pass& pass, const Step& step);
  Connection* ConnectionFor(Run& run, const Step& step);
  void Transfer(Pass& pass, const Step& step, Connection& connection, const SlotSpan& bytes);
  static void CountTransfer(Pass& pass, const Step& step, int change);
  static void OnTransferDone(Pass& pass, const Step& step, const Failure& failure);

  Owner& owner_;
  const uint32_t stripe_;
  const Kernels& kernels_;
  Budget& budget_;
  Staging& staging_;
  std::unordered_map<const Task*, Run> runs_;
  std::unordered_map<uint64_t, Queue> queues_;
  std::deque<Run*> ready_;
  std::multimap<Run*, Awaited> waiting_;
  // What is left of the bytes that Work was given.
  int64_t bytes_left_ = 0;
};

}  // namespace offramp::plane
