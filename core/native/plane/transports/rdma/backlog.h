// The work that a queue has yet to finish, and what becomes of it when its connection breaks.
//
// Reads and writes are simply done again, as nobody hears of one until it has finished. Controls and messages must
// arrive once. Each uses up one receive of the other side's, so they are numbered, and a new connection begins with
// each side saying how many it has had.
#pragma once

#include <deque>
#include <vector>

#include "mailbox.h"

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
  // From 1, once a message or controls have been posted.
  uint64_t number = 0;
};

// Only ReportOne calls a Done.
class Backlog {
 public:
  struct Finished {
    Done done;
    Failure failure;
  };

  void Add(Work work) { waiting_.push_back(std::move(work)); }
  void Add(const Control& control);

  // The next to post, which now counts as posted. Null if there is none, or the device has enough. Throws
  // ProtocolError if the other side has let too much pile up.
  const Work* Next();
  // The oldest that was posted has succeeded; or the other side has no such key, or address.
  void Complete();
  void Refuse();
  // For a queue that posts nothing again.
  const Work& oldest() const { return posted_.at(0); }
  void FailOldest(Failure failure);
  // What was posted must be posted again, but for what the other side then says that it has received.
  void Rewind();
  void Resume(uint64_t received);

  // Calls the Done of the first that has finished.
  void ReportOne();
  // Empties it, and returns every Done that has not been called.
  std::vector<Done> Abandon();

  bool empty() const { return posted_.empty() && waiting_.empty(); }
  // Whether a write has been posted that no finished flush has followed.
  bool writing() const { return writing_; }

  std::deque<Finished> finished;

 private:
  void Finish(Work& work, Failure::Cause cause);
  template <typename Which>
  void FinishAll(std::deque<Work>& all, Failure::Cause cause, Which which);

  std::deque<Work> posted_, waiting_;
  // Of the numbered ones.
  uint64_t sent_ = 0, delivered_ = 0;
  bool writing_ = false;
};

}  // namespace offramp::plane::rdma
