#include "calls.h"

#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace shim {
namespace {

// The limit for one communicator. The agent limits calls in flight and MPI does not, so further calls wait in a
// backlog.
constexpr size_t kMaxInFlight = 32;

// The value of CallTable::completions when this thread last looked.
thread_local uint64_t completions_seen;

int descriptor() {
  static const int descriptor = offramp_descriptor(client);
  return descriptor;
}

// Waits for the library's completions, but only while enabled. Enabling it does not wake the thread that waits.
class GatedPoll {
 public:
  void enable(bool on) {
    if (std::exchange(on_, on) == on) return;
    epoll_event event{on ? uint32_t{EPOLLIN} : 0, {}};
    epoll_ctl(epoll_, std::exchange(is_added_, true) ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, descriptor(), &event);
  }

  // Waits for at most a second, as the library requires.
  void await() const {
    pollfd watched{epoll_, POLLIN, 0};
    poll(&watched, 1, 1000);
  }

 private:
  const int epoll_ = epoll_create1(EPOLL_CLOEXEC);
  bool on_ = false, is_added_ = false;
};

Outcome not_offered() { return {OFFRAMP_RESOURCE_EXHAUSTED, "", true}; }

struct CallTable {
  std::mutex mutex;
  // These two vectors are parallel.
  std::vector<offramp_request*> requests;
  std::vector<std::shared_ptr<Call>> calls;
  size_t queued = 0;
  bool has_backlog_thread = false;
  GatedPoll backlog_poll;
  // A thread may collect the completion that another thread waits for, and must then wake it through its eventfd.
  uint64_t completions = 0;
  std::vector<int> sleepers, spare_events;

  static bool may_start(const Call& call) {
    const Group& group = *call.group;
    if (!group.handle) return group.failure.code != OFFRAMP_OK;
    return group.window.size() < kMaxInFlight && call.backoff->is_known();
  }

  void start_formation(const std::shared_ptr<Group>& group, const std::shared_ptr<Call>& call, Start start) {
    call->group = group;
    call->start = std::move(start);
    launch(call);
  }

  // Starts as much of the backlog as may start.
  void resume(const std::shared_ptr<Group> group) {
    for (; !group->backlog.empty(); queued--, group->backlog.pop_front()) {
      const std::shared_ptr<Call>& call = group->backlog.front();
      if (call->decision && !call->decision->is_set()) return;
      if (call->decision && !call->decision->takes_number()) {
        finish(*call, not_offered());
        continue;
      }
      if (group->formation) start_formation(group, std::make_shared<Call>(), std::exchange(group->formation, nullptr));
      if (!may_start(*call)) return;
      launch(call);
    }
  }

  void launch(const std::shared_ptr<Call>& call) {
    Group& group = *call->group;
    if (group.failure.code != OFFRAMP_OK) return finish(*call, group.failure);
    group.window.push_back(call);
    if (call->backoff && !call->backoff->admit(call)) return finish(*call, not_offered());
    offramp_request* request;
    Outcome outcome = call->start(group.handle, &request);
    if (outcome.code != OFFRAMP_OK) return finish(*call, std::move(outcome));
    requests.push_back(request);
    calls.push_back(call);
  }

  static void finish(Call& call, Outcome outcome) {
    const std::shared_ptr<Group> group = std::move(call.group);
    if (!call.backoff && outcome.code != OFFRAMP_OK) {
      group->failure = outcome;
      // The calls fall back to MPI, whatever the agent's reason was.
      if (outcome.refused || is_offload_optional()) {
        group->failure.code = OFFRAMP_RESOURCE_EXHAUSTED;
        group->failure.refused = group->is_refused = true;
      }
    }
    call.outcome = std::move(outcome);
    call.done = true;
    while (!group->window.empty() && group->window.front()->done) group->window.pop_front();
  }

  void wake_sleepers() {
    completions++;
    for (const int event : sleepers) eventfd_write(event, 1);
  }

  void collect() {
    offramp_progress(client);
    for (ptrdiff_t i; !requests.empty() && (i = offramp_wait_any(requests.data(), requests.size(), 0)) >= 0;) {
      offramp_result result{};
      Outcome outcome = outcome_of(offramp_test(requests[i], &result));
      const std::shared_ptr<Call> call = std::move(calls[i]);
      const std::shared_ptr<Group> group = call->group;
      requests.erase(requests.begin() + i);
      calls.erase(calls.begin() + i);
      if (result.group) group->handle = result.group;
      finish(*call, std::move(outcome));
      wake_sleepers();
      resume(group);
    }
    completions_seen = completions;
    update_backlog_poll();
  }

  // The backlog thread polls only if no thread sleeps in a wait, because such a thread starts the backlog itself.
  void update_backlog_poll() { backlog_poll.enable(queued > 0 && sleepers.empty()); }

  // The backlog needs a thread, because the program may block in MPI_Recv on a rank that waits for a queued call.
  void run_backlog_thread() {
    for (;;) {
      backlog_poll.await();
      std::lock_guard lock(mutex);
      if (queued == 0) return void(has_backlog_thread = false);
      collect();
    }
  }
};

bool is_paused(Group& group, Kind kind) {
  auto& backoff = group.backoffs[static_cast<int>(kind)];
  return group.backlog.empty() && backoff.is_known() && backoff.skips_next();
}

}  // namespace

void start_thread(std::function<void()> work) {
  // The thread inherits the mask.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread(std::move(work)).detach();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

std::shared_ptr<Call> start_formation(std::shared_ptr<Group> group, Start start) {
  auto call = std::make_shared<Call>();
  auto& table = singleton<CallTable>();
  std::lock_guard lock(table.mutex);
  table.start_formation(group, call, std::move(start));
  return call;
}

std::shared_ptr<Call> submit(std::shared_ptr<Group> group, Kind kind, Start start, std::shared_ptr<Decision> decision) {
  auto call = std::make_shared<Call>();
  call->group = group;
  call->start = std::move(start);
  call->backoff = &group->backoffs[static_cast<int>(kind)];
  call->decision = std::move(decision);
  auto& table = singleton<CallTable>();
  std::lock_guard lock(table.mutex);
  if (call->decision && !call->decision->is_set()) call->decision->group_ = group;
  group->backlog.push_back(call);
  table.queued++;
  table.resume(group);
  if (group->backlog.empty()) return call;
  table.update_backlog_poll();
  if (!std::exchange(table.has_backlog_thread, true)) start_thread([&table] { table.run_backlog_thread(); });
  return call;
}

void Decision::set(bool takes_number) {
  auto& table = singleton<CallTable>();
  std::lock_guard lock(table.mutex);
  if (is_set()) return;
  state_ = takes_number ? kTakesNumber : kTakesNoNumber;
  if (!group_) return;
  table.resume(std::move(group_));
  table.wake_sleepers();
  table.update_backlog_poll();
}

bool would_skip(Group& group, Kind kind) {
  std::lock_guard lock(singleton<CallTable>().mutex);
  return is_paused(group, kind);
}

bool skip(Group& group, Kind kind) {
  std::lock_guard lock(singleton<CallTable>().mutex);
  return is_paused(group, kind) && !group.backoffs[static_cast<int>(kind)].admit(nullptr);
}

void advance() {
  auto& table = singleton<CallTable>();
  std::lock_guard lock(table.mutex);
  table.collect();
}

void sleep_until_completion(std::chrono::microseconds longest) {
  auto& table = singleton<CallTable>();
  std::unique_lock lock(table.mutex);
  if (std::exchange(completions_seen, table.completions) != table.completions) return;
  if (table.spare_events.empty()) table.spare_events.push_back(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  const int event = table.sleepers.emplace_back(table.spare_events.back());
  table.spare_events.pop_back();
  table.update_backlog_poll();
  lock.unlock();

  pollfd watched[] = {{descriptor(), POLLIN, 0}, {event, POLLIN, 0}};
  const timespec timeout{0, std::chrono::nanoseconds(longest).count()};
  ppoll(watched, 2, &timeout, nullptr);

  lock.lock();
  eventfd_t count;
  if (completions_seen != table.completions) eventfd_read(event, &count);
  table.sleepers.erase(std::find(table.sleepers.begin(), table.sleepers.end(), event));
  table.spare_events.push_back(event);
  // Collect before the backlog thread polls again, or it would wake for the same completion.
  if (table.queued > 0) table.collect();
}

void await_backlog(std::chrono::milliseconds longest) {
  auto& table = singleton<CallTable>();
  for (const auto end = std::chrono::steady_clock::now() + longest; std::chrono::steady_clock::now() < end;
       sleep_until_completion(10ms)) {
    std::lock_guard lock(table.mutex);
    table.collect();
    if (table.queued == 0) return;
  }
}

bool await(const Call& call, std::chrono::milliseconds longest) {
  for (const auto end = std::chrono::steady_clock::now() + longest; !call.done; sleep_until_completion(10ms)) {
    advance();
    if (call.done || std::chrono::steady_clock::now() >= end) break;
  }
  return call.done;
}

}  // namespace shim
