// A queue's unfinished work requests, which survive a broken connection.
//
// Reads and writes are simply posted again, because nobody relies on one before it has completed. Controls and messages
// must arrive exactly once. Each consumes one receive on the other side, so they are numbered, and on a new connection
// each side first says how many it has received.
#pragma once

#include <deque>
#include <vector>

#include "control_buffers.h"

namespace offramp::plane::rdma {

struct Work {
  enum Kind { kRead, kWrite, kFlush, kMessage, kControls };
  Kind kind;
  ibv_sge local{};
  Remote remote{};
  // Unset for controls.
  Done done{};
  uint32_t ticket = 0;
  std::vector<Control> controls{};
  // Messages and controls are numbered from 1 when they are first posted.
  uint64_t number = 0;
};

// Completion callbacks run only in ReportOne.
class Backlog {
 public:
  struct Finished {
    Done done;
    Failure failure;
  };

  void Add(Work work) { waiting_.push_back(std::move(work)); }
  void Add(const Control& control);

  // Returns the next work to post, and counts it as posted. Returns null if there is none or the send queue is full.
  // Throws ProtocolError if the other side has let too much pile up.
  const Work* Next();
  // These end the oldest posted work. Complete is for a success, and Refuse for a remote access error.
  void Complete();
  void Refuse();
  // These two are for a queue that never reconnects.
  const Work& oldest() const { return posted_.at(0); }
  void FailOldest(Failure failure);
  // After a break, Rewind queues all posted work again. Resume then completes the part that the other side has
  // received.
  void Rewind();
  void Resume(uint64_t received);

  // Calls the callback of the oldest finished work.
  void ReportOne();
  // Empties the backlog, and returns every callback that has not been called.
  std::vector<Done> Abandon();

  bool empty() const { return posted_.empty() && waiting_.empty(); }
  // Whether a posted write has not yet been followed by a completed flush.
  bool writing() const { return writing_; }

  std::deque<Finished> finished;

 private:
  void Finish(Work& work, Failure::Cause cause);
  template <typename Which>
  void FinishAll(std::deque<Work>& all, Failure::Cause cause, Which which);

  std::deque<Work> posted_, waiting_;
  // Counts of numbered work.
  uint64_t sent_ = 0, delivered_ = 0;
  bool writing_ = false;
};

}  // namespace offramp::plane::rdma
