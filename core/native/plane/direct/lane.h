// The DPU's end of one process's direct lane, on the main thread. It turns the ranks' requests into Submits, and
// Completes into responses. The process is not trusted: TypeScript checks each new shape of call, and the lane caches
// the answer. After that the lane checks only the group, the sequence number and the limits, and runs no JavaScript.
#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "../collectives/group.h"

namespace offramp::plane {

// Totals over finished direct calls, for the metrics.
struct Total {
  uint64_t calls = 0, bytes = 0, us = 0;
};
// By collective, and by error code or 0.
using Totals = std::map<std::pair<uint64_t, uint64_t>, Total>;

class Lane {
 public:
  class Owner {
   public:
    virtual void Respond(uint32_t link, std::string response) = 0;
    // Tests whether the link can reach the process's memory.
    virtual void Probe(uint32_t link, Done done) = 0;
    virtual Group* FindGroup(const std::string& id) const = 0;

   protected:
    ~Owner() = default;
  };

  // What the lanes of one user share.
  struct Account {
    size_t calls = 0;
  };

  struct Context {
    Owner& owner;
    Events& events;
    Totals& totals;
    std::shared_ptr<Link> link;
    std::shared_ptr<Account> account;
    size_t max_calls;
  };

  // For the flight recorder.
  struct Record {
    std::shared_ptr<const Shape> shape;
    uint64_t sequence;
    // Times from NowUs. `ended` is 0 while the call is pending.
    int64_t began, ended = 0;
    std::string error{};
  };

  explicit Lane(Context context) : context_(std::move(context)) {}
  ~Lane();

  // Lets the process make that rank's calls. Its requests name the group by `number`.
  void Admit(uint64_t number, std::string group, uint32_t rank);
  // Undoes Admit. The rank's pending calls are still answered.
  void Dismiss(uint64_t number);

  // Throws ProtocolError.
  void OnRequest(std::string_view bytes);
  void OnComplete(const Complete& complete);

  // Returns a rank's recent calls, oldest first. With `pending`, returns the calls that the engine has not answered,
  // including refused calls.
  std::vector<Record> RecordsOf(uint64_t number, bool pending) const;

 private:
  struct Member {
    uint64_t number;
    std::string group;
    uint32_t rank;
    // The lowest sequence number that the rank has not used.
    uint64_t next = 0;
    size_t refusals = 0;
    // Keyed by ticket. The lane numbers tickets in order, whereas the rank chooses request ids.
    std::map<uint64_t, Record> pending{};
    std::deque<Record> recent{};
  };

  struct Call {
    std::shared_ptr<Member> member;
    // The request's id, or 0 if the call was refused and so has been answered already.
    uint64_t id;
  };

  void OnCall(const Request& request);
  void OnPing(uint64_t id);
  std::shared_ptr<Member> MemberOf(uint64_t number) const;
  Group& GroupOf(const Member& member) const;
  std::shared_ptr<const Shape> ShapeOf(const Request& request);
  void AddToHistory(Member& member, Record record, std::string_view error);

  const Context context_;
  std::unordered_map<uint64_t, std::shared_ptr<Member>> members_;
  std::unordered_map<std::string, std::shared_ptr<const Shape>> shapes_;
  size_t shape_bytes_ = 0;
  // `calls_` is keyed by ticket. `tickets_` maps the id of each unanswered request to its ticket.
  std::unordered_map<uint64_t, Call> calls_;
  std::unordered_map<uint64_t, uint64_t> tickets_;
  uint64_t last_ticket_ = 0;
  const std::shared_ptr<bool> probing_ = std::make_shared<bool>(false);
};

}  // namespace offramp::plane
