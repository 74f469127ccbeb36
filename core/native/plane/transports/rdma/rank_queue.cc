#include "rank_queue.h"

#include <cinttypes>
#include <cstdio>

namespace offramp::plane::rdma {
namespace {

// Timeouts count ticks and not time, because after this process has been frozen, events are still waiting unread.
constexpr int kRankTickMs = 500;
// Added to the silence limit, so that a stalled host is reported as silent first. As in clients/c/session/session.c.
constexpr int kRankGraceSeconds = 6;
// An exiting process may lose its keys before its connections. So an access error counts as a bad address only if the
// rank has not disconnected within this many ticks.
constexpr int kExitGraceTicks = 4;
// More than clients/c/direct/rdma.c makes.
constexpr int kMaxAttempts = 8;

}  // namespace

RankQueue::RankQueue(Loop& loop, Path path, Backlog& backlog, int silence_seconds, Ended ended)
    : path_(std::move(path)),
      backlog_(backlog),
      stalled_ticks_((silence_seconds + kRankGraceSeconds) * 1000 / kRankTickMs),
      ended_(std::move(ended)),
      flush_into_(std::in_place, path_.domain, Pin::kStaging, MapUnforked(1)),
      completions_(loop, *path_.domain,
                   [this] {
                     Guard([this] {
                       completions_.Rearm();
                       completions_.Poll([this](const ibv_wc& completion) { OnCompleted(completion); });
                     });
                   }),
      connector_(loop, path_, *this, [this](const Loop::Job& job) { Guard(job); }),
      watchdog_(loop, [this] { Guard([this] { Tick(); }); }) {}

void RankQueue::Close() {
  closed_ = true;
  watchdog_.Stop();
  connector_.Close();
  completions_.Close();
  flush_into_.reset();
}

void RankQueue::Guard(const Loop::Job& job) {
  try {
    job();
    if (!closure_) Post();
  } catch (const std::exception& error) {
    closure_ = ClosureFor(error);
  }
  // Report finished work before the close, which fails all remaining work as lost.
  if (closure_) Close();
  while (!backlog_.finished.empty()) backlog_.ReportOne();
  if (closure_) ended_(*closure_);
}

void RankQueue::Transmit() {
  if (!closed_) Guard([] {});
}

ConnectInfo RankQueue::CreateQueuePair(rdma_cm_id* id) {
  if (++attempts_ > kMaxAttempts) throw ProtocolError("too many connection attempts");
  completions_.CreateQueuePair(id, 0);
  return {};
}

void RankQueue::OnConnected(const ConnectInfo& theirs) {
  connector_.StopListening();
  flush_from_ = {theirs.flush_key, theirs.flush_address};
  up_ = true;
}

// Once the listener is gone, this happens only when the rank disconnects, which its kernel does when it exits.
void RankQueue::OnBreaking(const std::string&) {
  if (std::exchange(up_, false)) closure_ = {"it closed the connection", false, false, true};
}

void RankQueue::Post() {
  if (!watchdog_.running() && !backlog_.empty()) watchdog_.Start(kRankTickMs);
  while (const Work* work = up_ && error_.empty() ? backlog_.Next() : nullptr) {
    const bool flushes = work->kind == Work::kFlush;
    const int code = PostSend(connector_.qp(), work->kind == Work::kWrite ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
                              flushes ? flush_into_->LocalAt(flush_into_->data(), 1) : work->local,
                              flushes ? flush_from_ : work->remote);
    if (code == 0) continue;
    // Soft-RoCE refuses work once the connection has broken, and the cause is then among the completions.
    completions_.Poll([this](const ibv_wc& completion) { OnCompleted(completion); });
    Break("ibv_post_send: " + std::generic_category().message(code));
  }
}

void RankQueue::OnCompleted(const ibv_wc& completion) {
  if (completion.status == IBV_WC_SUCCESS) {
    backlog_.Complete();
    ticks_ = 0;
    return;
  }
  // All that follows the first failure is flushed, so the refused work stays the oldest.
  refused_ |= completion.status == IBV_WC_REM_ACCESS_ERR;
  Break(Lib().ibv_wc_status_str(completion.status));
}

void RankQueue::Break(std::string why) {
  if (!error_.empty()) return;
  error_ = std::move(why);
  ticks_ = 0;
}

// Post starts the next tick, if there is still something to wait for. An idle queue has no deadline, even before the
// rank has connected: it may be computing, and the lane ends with its session.
void RankQueue::Tick() {
  if (backlog_.empty()) return;
  if (++ticks_ >= kExitGraceTicks && !error_.empty()) return ReportBreak();
  if (ticks_ < stalled_ticks_) return;
  closure_ = {"the RDMA connection has moved nothing for " + std::to_string(ticks_ * kRankTickMs / 1000) + " s"};
}

void RankQueue::ReportBreak() {
  closure_ = {"the RDMA connection broke: " + error_};
  if (!refused_) return;
  const Work& work = backlog_.oldest();
  if (work.kind == Work::kFlush) throw ProtocolError("an invalid flush key");
  char text[64];
  std::snprintf(text, sizeof text, "cannot %s its memory at 0x%" PRIx64, work.kind == Work::kRead ? "read" : "write",
                work.remote.offset);
  // The owner may see the close before the failure, so both carry the same text.
  closure_->reason = text;
  closure_->bad_address = true;
  backlog_.FailOldest({Failure::kBadAddress, text});
}

}  // namespace offramp::plane::rdma
