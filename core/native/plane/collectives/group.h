// One group's collectives at one engine, all on the main thread. A call goes through these methods in order:
//
//   AddRankCall       collects the call from each local rank
//   BeginAgreement    finds the program, and tries to reserve staging
//   AdvanceAgreement  compares signatures with the other engines
//   Execute           runs the program, unless it is eager or empty
//   Complete          answers the ranks, after the fence
//
// No buffer changes before all engines have agreed.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "../events.h"
#include "agreement.h"
#include "eager.h"

namespace offramp::plane {

struct GroupConfig {
  // Frames name the group by `id`, message labels by `key`, and events by `handle`. Only the handle is never reused.
  std::string id;
  uint64_t key, handle;
  // The peer name of every engine, as given to Plane::Route, and this engine's index among them.
  std::vector<std::string> engines;
  size_t self;
  // The local ranks, in ascending order.
  std::vector<uint32_t> ranks;
  // How many passes each stripe runs at once.
  uint32_t window;
  // Enough staging for one pass.
  size_t reserve_bytes;
};

// What the engine does for every call of one shape.
struct CompiledCall {
  // Null if the call can only fail.
  std::shared_ptr<const Program> program;
  // The remaining fields of each Complete, already encoded.
  std::string outcome;
  // A checksum for calls with a count for each pair of ranks, such as alltoallv. It is two 32-bit words, and their sums
  // over all engines are 0 if the counts match.
  std::string balance;
};

class Group : public std::enable_shared_from_this<Group> {
 public:
  class Owner {
   public:
    virtual void Send(uint32_t link, std::string frame) = 0;
    virtual void SendToPeer(const std::string& peer, std::string frame) = 0;
    virtual void Start(std::shared_ptr<const Task> task, TaskCallbacks callbacks) = 0;
    virtual void Stop(const Task* task) = 0;
    virtual uint64_t NewQueue() = 0;

   protected:
    ~Owner() = default;
  };

  struct Context {
    Owner& owner;
    Events& events;
    Loop& loop;
    Budget& budget;
    Eager& eager;
    // The size of all groups' cached programs.
    size_t& program_bytes;
  };

  // A call that a local rank waits for. `awaited` is the engine whose agreement step has not arrived, or -1.
  struct Pending {
    uint64_t sequence;
    int awaited;
    bool running;
  };

  Group(Context context, GroupConfig config);
  // Running tasks keep the group alive until they have released their staging.
  ~Group();

  // Sets the link that a rank's calls arrive on. Null means that the rank has left.
  void Attach(uint32_t rank, std::shared_ptr<Link> link);

  // Lets an attached rank's calls also arrive on a direct lane. With two paths, they may arrive out of order.
  void Admit(uint32_t rank);
  void OnDirectSubmit(const std::shared_ptr<Link>& lane, const Submit& submit);

  // Both return false if the frame came from the wrong link or peer.
  bool OnSubmit(uint32_t link, const Submit& submit);
  bool OnRound(const std::string& peer, const Round& round);

  // Caches the program that Events::ProgramNeeded asked for.
  void Load(uint64_t sequence, std::shared_ptr<const CompiledCall> compiled);
  // Runs a call after Events::ReserveNeeded. The owner holds the reserve until ReserveReleased. Returns false if the
  // call is over.
  bool Proceed(uint64_t sequence);
  // Stops every call whose sequence number is `from` or higher, including calls that arrive later.
  void CutOff(uint64_t from);

  // How many collectives each local rank has started.
  const std::vector<uint64_t>& started() const { return started_; }
  uint64_t StartedBy(uint32_t rank) const { return started_.at(IndexOf(rank)); }
  std::vector<Pending> pending() const;

  const GroupConfig config;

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
    // By local index: the rank's position in GroupConfig::ranks.
    std::map<size_t, RankCall> ranks;
    Agreement agreement, diagnosis;
    bool compiling = false;
    std::shared_ptr<const CompiledCall> compiled;
    std::vector<Buffer> buffers;
    // One reserve for each stripe of the program.
    std::vector<std::shared_ptr<void>> reserves;
    const Task* task = nullptr;
    // `stopped` is set when the task has been stopped or has failed.
    bool stopped = false, fenced = false;
  };

  // Runs `work`, and fails the group if it throws.
  template <typename Work>
  void Guard(Work work);
  void Notify(std::function<void(Events&, uint64_t handle)> event);
  size_t IndexOf(uint64_t rank) const;
  void AddRankCall(size_t index, const std::shared_ptr<Link>& from, const Submit& submit);
  void TakeSequenceNumber(size_t index, uint64_t sequence);
  Call& CallAt(uint64_t sequence);
  static std::string ShapeOf(const Call& call);
  static std::vector<Ticket> TicketsOf(const Call& call);

  void DropPrograms();
  void BeginReadyCalls();
  bool BeginAgreement(Call& call);
  bool TryReserve(Call& call);
  void AdvanceAgreement(Call& call);
  void OnAgreed(Call& call);
  void Execute(Call& call, uint64_t queue, std::function<void()> released);
  void OnFenced(uint64_t sequence);
  void Complete(Call& call);
  void Abandon(Call& call);
  void Erase(Call& call);
  void CheckDeadlines();

  const Context context_;
  const uint64_t queue_;
  // By local index.
  std::vector<std::shared_ptr<Link>> rank_links_;
  std::vector<uint64_t> started_;
  // For each direct rank, by local index: the sequence numbers that arrived ahead of a lower one.
  std::map<size_t, std::set<uint64_t>> early_;
  // Unfinished calls by sequence number, including calls that only other engines have begun.
  std::map<uint64_t, Call> calls_;
  // Agreements begin in sequence order, so that all engines execute the calls in the same order.
  uint64_t next_to_begin_ = 0, cutoff_ = UINT64_MAX;
  std::unordered_map<std::string, std::shared_ptr<const CompiledCall>> compiled_;
  size_t program_bytes_ = 0;
  // The group's staging reserves, by stripe. Every call that told the other engines that it has a reserve holds a
  // reference.
  std::map<uint32_t, std::weak_ptr<void>> reserves_;
  Loop::Timer deadline_;
};

}  // namespace offramp::plane
