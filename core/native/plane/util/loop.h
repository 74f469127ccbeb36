// One thread's event loop. Only Post may be called from another thread.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <vector>

#include "os.h"

namespace offramp::plane {

class Loop {
 public:
  using Job = std::function<void()>;

  // Calls back with epoll's events while a descriptor is ready. The callback may stop the watch, but not destroy it.
  class Watch {
   public:
    Watch(Loop& loop, int fd, std::function<void(uint32_t)> ready);
    Watch(const Watch&) = delete;
    ~Watch() { Stop(); }
    // A new watch waits for reading. Errors are always reported.
    void Want(bool readable, bool writable);
    void Stop();

   private:
    friend class Loop;
    Loop& loop_;
    int fd_;
    uint32_t events_;
    const std::function<void(uint32_t)> ready_;
  };

  // Fires once for each Start. The callback may start or stop the timer, but not destroy it.
  class Timer {
   public:
    Timer(Loop& loop, Job fire) : loop_(loop), fire_(std::move(fire)) {}
    Timer(const Timer&) = delete;
    ~Timer() { Stop(); }
    void Start(int64_t in_ms);
    void Stop();
    bool running() const { return running_; }
    // On the clock of NowMs.
    int64_t due() const { return entry_->first; }

   private:
    friend class Loop;
    Loop& loop_;
    const Job fire_;
    bool running_ = false;
    std::multimap<int64_t, Timer*>::iterator entry_;
  };

  Loop();

  // Readable when Poll has work, so that another event loop can drive this one.
  int fd() const { return epoll_.get(); }

  // Runs the callbacks of descriptors and timers. A negative timeout waits for one.
  void Poll(int timeout_ms);

  // Jobs run in order, and never inside another callback, so they may destroy anything.
  void Defer(Job job) { deferred_.push_back(std::move(job)); }
  // The job runs before all jobs that were queued with Defer.
  void DeferAhead(Job job) { deferred_.insert(deferred_.begin() + ahead_++, std::move(job)); }
  // Like Defer, from any thread.
  void Post(Job job);
  void RunDeferred();
  bool HasDeferred() const { return !deferred_.empty(); }

  // Drops the jobs that have not run, with whatever they own.
  void Clear();

 private:
  void TakePosted();
  void FireTimers();
  void ArmAlarm();

  Descriptor epoll_, wakeup_, alarm_;
  // By descriptor.
  std::vector<Watch*> watches_;
  Watch wakeup_watch_, alarm_watch_;
  std::multimap<int64_t, Timer*> timers_;
  int64_t alarm_due_ = INT64_MAX;
  std::deque<Job> deferred_;
  // How many jobs at the front of `deferred_` came from DeferAhead.
  size_t ahead_ = 0;
  std::mutex posted_mutex_;
  std::vector<Job> posted_;
};

}  // namespace offramp::plane
