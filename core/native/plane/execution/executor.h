// Runs one stripe's passes of every task, by the rules in ../../schedules/schedule.ts.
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
  class Host {
   public:
    // This stripe's open connection on a link, or null.
    virtual Connection* Find(const Link& link) = 0;
    // Likewise, but one that is missing is asked for. Resume is called when it may have come.
    virtual Connection* Reach(const std::shared_ptr<Link>& link) = 0;
    // The link to a peer, which is asked for in the same way.
    virtual std::shared_ptr<Link> Route(uint64_t group, const std::string& peer) = 0;

    // As in Progress.
    virtual void OnFailed(const Task* task, const Fault& fault) = 0;
    virtual void OnSettled(const Task* task, bool fenced, bool released) = 0;

   protected:
    ~Host() = default;
  };

  Executor(Host& host, uint32_t stripe, const Kernels& kernels, Budget& budget, Staging& staging)
      : host_(host), stripe_(stripe), kernels_(kernels), budget_(budget), staging_(staging) {}

  void Start(std::shared_ptr<const Task> task);
  void Stop(const Task* task);

  // Tries again what waits for a connection; or fails what waits for one on that link.
  void Resume();
  void Refuse(const Link& link, const Failure& failure);

  // Copies and reduces about that many bytes at most, so that the thread soon looks at its sockets again.
  void Work(int64_t bytes);
  bool HasWork() const { return !ready_.empty(); }

 private:
  struct Run;

  struct Pass {
    Run& run;
    const Block& block;
    const uint64_t repeat;
    const bool borrowed;
    // By step: the number of each send and receive among the task's messages with that peer.
    std::vector<uint64_t> messages{};
    size_t next = 0;
    // Each is taken when a step first needs it.
    Staged slots[kSlotsPerPass] = {};
    // Unfinished steps: all of them, the loads, and those that read and write each slot.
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
    // The links that it has messages on, and those that it has stored through since they were flushed.
    std::set<std::shared_ptr<Link>> messaged{}, stored{};
    // Unfinished loads, stores and flushes.
    int touching = 0;
    bool ready = false, queued = true, stopped = false, withdrawn = false, fenced = false;
  };

  struct Queue {
    // Those with passes yet to start.
    std::deque<Run*> runs;
    uint32_t running = 0;
    bool reserve_taken = false;
  };

  // What a step waits for. The link is unknown while a peer has no route.
  struct Awaited {
    const Step* step;
    std::shared_ptr<Link> link;
  };

  void Wake(Run& run);
  // With no step, it was the flush of that link.
  void Fail(Run& run, const Failure& failure, const Step* step, uint32_t link = 0);
  void Serve(Run& run);
  bool StartPass(Run& run);
  void Retire(Pass& pass);
  void Dequeue(Run& run);
  void WakeQueue(uint64_t id);
  void Settle(Run& run);

  void Advance(Pass& pass);
  static bool IsHeld(const Pass& pass, const Step& step);
  bool Issue(Pass& pass, const Step& step);
  Connection* ConnectionFor(Run& run, const Step& step);
  void Transfer(Pass& pass, const Step& step, Connection& connection, const Staged& bytes);
  static void Count(Pass& pass, const Step& step, int change);
  static void Finish(Pass& pass, const Step& step, const Failure& failure);

  Host& host_;
  const uint32_t stripe_;
  const Kernels& kernels_;
  Budget& budget_;
  Staging& staging_;
  std::unordered_map<const Task*, Run> runs_;
  std::unordered_map<uint64_t, Queue> queues_;
  std::deque<Run*> ready_;
  std::multimap<Run*, Awaited> waiting_;
  // What is left of the bytes that Work was given.
  int64_t allowance_ = 0;
};

}  // namespace offramp::plane
