#include "backlog.h"

#include <algorithm>

namespace offramp::plane::rdma {
namespace {

// Staging bounds what this side asks for. Only a peer that cancels without receiving can come near this.
constexpr size_t kMaxWaiting = 1 << 18;

bool IsOneSided(const Work& work) { return work.kind == Work::kRead || work.kind == Work::kWrite; }

}  // namespace

void Backlog::Add(const Control& control) {
  const Work* last = waiting_.empty() ? nullptr : &waiting_.back();
  // Work that was posted before may already have arrived, so nothing can be added to it.
  const bool joins = last && last->kind == Work::kControls && !last->number && last->controls.size() < kControlsPerSend;
  if (!joins) Add(Work{Work::kControls});
  waiting_.back().controls.push_back(control);
}

const Work* Backlog::Next() {
  if (waiting_.size() > kMaxWaiting) throw ProtocolError("it has stopped receiving");
  if (waiting_.empty() || posted_.size() == kDepth) return nullptr;
  Work& work = posted_.emplace_back(std::move(waiting_.front()));
  waiting_.pop_front();
  if ((work.kind == Work::kMessage || work.kind == Work::kControls) && !work.number) work.number = ++sent_;
  writing_ |= work.kind == Work::kWrite;
  return &work;
}

void Backlog::Finish(Work& work, Failure::Cause cause) {
  if (work.done) finished.push_back({std::move(work.done), {cause, {}}});
}

template <typename Which>
void Backlog::FinishAll(std::deque<Work>& all, Failure::Cause cause, Which which) {
  for (Work& work : std::exchange(all, {})) which(work) ? Finish(work, cause) : all.push_back(std::move(work));
}

void Backlog::Complete() {
  Work& work = posted_.at(0);
  delivered_ = std::max(delivered_, work.number);
  if (work.kind == Work::kFlush) {
    writing_ = std::any_of(posted_.begin(), posted_.end(), [](const Work& each) { return each.kind == Work::kWrite; });
  }
  Finish(work, Failure::kNone);
  posted_.pop_front();
}

void Backlog::Refuse() {
  if (posted_.at(0).kind == Work::kMessage) throw ProtocolError("a credit for memory that it has not exposed");
  if (!IsOneSided(posted_.front())) throw ProtocolError("an invalid flush key");
  // Fail all transfers to the same region now, because each would break another connection.
  const auto same_region = [refused = posted_.front().remote](const Work& work) {
    return IsOneSided(work) && work.remote.key == refused.key &&
           work.remote.offset / kBlockBytes == refused.offset / kBlockBytes;
  };
  for (auto* all : {&posted_, &waiting_}) FinishAll(*all, Failure::kRefused, same_region);
}

void Backlog::FailOldest(Failure failure) {
  finished.push_back({std::move(posted_.at(0).done), std::move(failure)});
  posted_.pop_front();
}

void Backlog::ReportOne() {
  const Finished first = std::move(finished.front());
  finished.pop_front();
  first.done(first.failure);
}

void Backlog::Rewind() {
  for (; !posted_.empty(); posted_.pop_back()) waiting_.push_front(std::move(posted_.back()));
}

void Backlog::Resume(uint64_t received) {
  if (received < delivered_ || received > sent_) {
    throw ProtocolError("it counts " + std::to_string(received) + " messages, of " + std::to_string(sent_) +
                        " sent and " + std::to_string(delivered_) + " delivered");
  }
  delivered_ = received;
  FinishAll(waiting_, Failure::kNone, [received](const Work& work) { return work.number && work.number <= received; });
}

std::vector<Done> Backlog::Abandon() {
  for (auto* all : {&posted_, &waiting_}) FinishAll(*all, Failure::kLost, [](const Work&) { return true; });
  std::vector<Done> abandoned;
  for (Finished& each : std::exchange(finished, {})) abandoned.push_back(std::move(each.done));
  return abandoned;
}

}  // namespace offramp::plane::rdma
