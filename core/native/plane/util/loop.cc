#include "loop.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <algorithm>

namespace offramp::plane {
namespace {

constexpr int kEventsPerPoll = 64;

void Subscribe(int epoll, int operation, int fd, uint32_t events) {
  epoll_event event{};
  event.events = events;
  event.data.fd = fd;
  Checked(epoll_ctl(epoll, operation, fd, &event), "epoll_ctl");
}

void ResetCounter(int fd) {
  eventfd_t count;
  eventfd_read(fd, &count);
}

}  // namespace

Loop::Watch::Watch(Loop& loop, int fd, std::function<void(uint32_t)> ready)
    : loop_(loop), fd_(fd), events_(EPOLLIN), ready_(std::move(ready)) {
  Subscribe(loop.fd(), EPOLL_CTL_ADD, fd, EPOLLIN);
  loop.watches_.resize(std::max<size_t>(loop.watches_.size(), fd + 1));
  loop.watches_[fd] = this;
}

void Loop::Watch::Want(bool readable, bool writable) {
  const uint32_t events = (readable ? EPOLLIN : 0u) | (writable ? EPOLLOUT : 0u);
  if (fd_ >= 0 && std::exchange(events_, events) != events) Subscribe(loop_.fd(), EPOLL_CTL_MOD, fd_, events);
}

void Loop::Watch::Stop() {
  if (fd_ < 0) return;
  epoll_ctl(loop_.fd(), EPOLL_CTL_DEL, fd_, nullptr);
  loop_.watches_[std::exchange(fd_, -1)] = nullptr;
}

void Loop::Timer::Start(int64_t in_ms) {
  Stop();
  // NowMs rounds down, so one more millisecond ensures the whole wait.
  entry_ = loop_.timers_.emplace(NowMs() + in_ms + 1, this);
  running_ = true;
  if (due() < loop_.alarm_due_) loop_.ArmAlarm();
}

void Loop::Timer::Stop() {
  if (std::exchange(running_, false)) loop_.timers_.erase(entry_);
}

Loop::Loop()
    : epoll_(Checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1")),
      wakeup_(Checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")),
      alarm_(Checked(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "timerfd_create")),
      wakeup_watch_(*this, wakeup_.get(), [this](uint32_t) { TakePosted(); }),
      alarm_watch_(*this, alarm_.get(), [this](uint32_t) { FireTimers(); }) {}

void Loop::Poll(int timeout_ms) {
  epoll_event events[kEventsPerPoll];
  const int count = epoll_wait(fd(), events, kEventsPerPoll, timeout_ms);
  for (int at = 0; at < count; at++) {
    if (Watch* watch = watches_[events[at].data.fd]) watch->ready_(events[at].events);
  }
}

void Loop::Post(Job job) {
  bool first;
  {
    std::lock_guard lock(posted_mutex_);
    first = posted_.empty();
    posted_.push_back(std::move(job));
  }
  if (first) eventfd_write(wakeup_.get(), 1);
}

void Loop::RunDeferred() {
  // Newly deferred jobs wait for the next call. Otherwise two jobs that defer each other would never let the thread go.
  for (size_t left = deferred_.size(); left > 0 && !deferred_.empty(); left--) {
    const Job job = std::move(deferred_.front());
    deferred_.pop_front();
    if (ahead_ > 0) ahead_--;
    job();
  }
}

void Loop::Clear() {
  // Destroying a job may defer another.
  for (TakePosted(); !deferred_.empty(); TakePosted()) {
    ahead_ = 0;
    std::deque<Job>().swap(deferred_);
  }
}

void Loop::TakePosted() {
  ResetCounter(wakeup_.get());
  std::lock_guard lock(posted_mutex_);
  for (Job& job : posted_) Defer(std::move(job));
  posted_.clear();
}

void Loop::FireTimers() {
  ResetCounter(alarm_.get());
  for (const int64_t now = NowMs(); !timers_.empty() && timers_.begin()->first <= now;) {
    Timer* timer = timers_.begin()->second;
    timer->Stop();
    timer->fire_();
  }
  ArmAlarm();
}

void Loop::ArmAlarm() {
  alarm_due_ = timers_.empty() ? INT64_MAX : timers_.begin()->first;
  if (timers_.empty()) return;
  itimerspec alarm{};
  alarm.it_value = {alarm_due_ / 1000, alarm_due_ % 1000 * 1'000'000};
  timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &alarm, nullptr);
}

}  // namespace offramp::plane
