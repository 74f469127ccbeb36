// One group's collectives at one engine. A call waits for the engine's own ranks, is agreed with the other engines,
// and only then touches a buffer. All of this is on the main thread.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "../events.h"
#include "agreement.h"
#include "eager.h"

namespace offramp::plane {

struct GroupTerms {
  // As frames name it, as labels do, and as events do. Only the handle is never used again.
  std::string id;
  uint64_t key, handle;
  // The names of all engines' routes, and which is this one.
  std::vector<std::string> engines;
  size_t self;
  // Those of this engine, ascending.
  std::vector<uint32_t> ranks;
  uint32_t window;
  // Enough staging for one pass.
  size_t reserve_bytes;
};

// What every call of one shape does.
struct Plan {
  // Null if the call can only fail.
  std::shared_ptr<const Program> program;
  // The encoded rest of each Complete.
  std::string outcome;
  // If counts are given by pair of ranks: this engine's share of a sum that is 0 if they agree, as two 32-bit words.
  std::string balance;
};

class Group : public std::enable_shared_from_this<Group> {
 public:
  class Host {
   public:
    virtual void Send(uint32_t link, std::string frame) = 0;
    virtual void SendToPeer(const std::string& peer, std::string frame) = 0;
    virtual void Start(std::shared_ptr<const Task> task, Progress progress) = 0;
    virtual void Stop(const Task* task) = 0;
    virtual uint64_t NewQueue() = 0;

   protected:
    ~Host() = default;
  };

  struct Context {
    Host& host;
    Events& events;
    Loop& loop;
    Budget& budget;
    Eager& eager;
    // Of all groups' cached plans.
    size_t& plan_bytes;
  };

  // A call that a rank here waits for, and the engine whose step of the agreement has not come, or -1.
  struct Pending {
    uint64_t sequence;
    int awaited;
    bool running;
  };

  Group(Context context, GroupTerms terms);
  // Its tasks keep it until they have released their staging.
  ~Group();

  // Says which link a rank's calls come from; none, once it has left.
  void Attach(uint32_t rank, std::shared_ptr<Link> home);

  // Lets an attached rank's calls come from a direct lane as well, and so out of turn.
  void Admit(uint32_t rank);
  void OnDirectSubmit(const std::shared_ptr<Link>& lane, const Submit& submit);

  // Both return false if the frame did not come from where it should.
  bool OnSubmit(uint32_t link, const Submit& submit);
  bool OnRound(const std::string& peer, const Round& round);

  void Load(uint64_t sequence, std::shared_ptr<const Plan> plan);
  // The owner holds a reserve for the call, until ReserveReleased. False if the call is over.
  bool Proceed(uint64_t sequence);
  // Stops every call from that number on, now and later.
  void CutOff(uint64_t from);

  // By rank of this engine: how many collectives it has started.
  const std::vector<uint64_t>& started() const { return started_; }
  uint64_t StartedBy(uint32_t rank) const { return started_.at(IndexOf(rank)); }
  std::vector<Pending> pending() const;

  const GroupTerms terms;

 private:
  struct RankCall {
    Ticket ticket;
    RankArguments args;
    std::string signature;
    bool refused;
    Buffer input, output;
    uint64_t timeout_ms;
    int64_t deadline;
  };

  struct Call {
    Call(uint64_t sequence, size_t engines) : sequence(sequence), agreement(engines), diagnosis(engines) {}
    const uint64_t sequence;
    // By index among the ranks of this engine.
    std::map<size_t, RankCall> ranks;
    Agreement agreement, diagnosis;
    bool compiling = false;
    std::shared_ptr<const Plan> plan;
    std::vector<Buffer> buffers;
    // One for each of its stripes.
    std::vector<std::shared_ptr<void>> reserves;
    const Task* task = nullptr;
    // Its task has been stopped, or has failed.
    bool stopped = false, fenced = false;
  };

  // Whatever `work` throws fails the group.
  template <typename Work>
  void Guard(Work work);
  void Tell(std::function<void(Events&, uint64_t handle)> event);
  size_t IndexOf(uint64_t rank) const;
  void Take(size_t index, const std::shared_ptr<Link>& from, const Submit& submit);
  void TakeTurn(size_t index, uint64_t sequence);
  Call& CallAt(uint64_t sequence);
  static std::string ShapeOf(const Call& call);
  static std::vector<Ticket> TicketsOf(const Call& call);

  void DropPlans();
  void OpenCalls();
  bool Open(Call& call);
  bool TryReserve(Call& call);
  void Advance(Call& call);
  void OnAgreed(Call& call);
  void Start(Call& call, uint64_t queue, std::function<void()> released);
  void OnFenced(uint64_t sequence);
  void Complete(Call& call);
  void Abandon(Call& call);
  void Forget(Call& call);
  void CheckDeadlines();

  const Context context_;
  const uint64_t queue_;
  // By index among the ranks of this engine.
  std::vector<std::shared_ptr<Link>> homes_;
  std::vector<uint64_t> started_;
  // Of each direct rank, by that index: the calls that have come before an earlier one.
  std::map<size_t, std::set<uint64_t>> early_;
  // Unfinished calls, and those that so far only other engines have opened.
  std::map<uint64_t, Call> calls_;
  // Calls are opened in order, so that all engines start them in order.
  uint64_t opened_ = 0, cutoff_ = UINT64_MAX;
  std::unordered_map<std::string, std::shared_ptr<const Plan>> plans_;
  size_t plan_bytes_ = 0;
  // By stripe. Each is held by every call that has told the others so.
  std::map<uint32_t, std::weak_ptr<void>> reserves_;
  Loop::Timer deadline_;
};

}  // namespace offramp::plane
