// One process's direct lane: it turns the requests of ranks into Submits, and Completes into their responses. Nothing
// that the process says is trusted. A call of a known shape that is within its limits needs no TypeScript. All of this
// is on the main thread.
#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "../collectives/group.h"

namespace offramp::plane {

// Of the direct calls that have finished.
struct Total {
  uint64_t calls = 0, bytes = 0, us = 0;
};
// By collective, and by error code or 0.
using Totals = std::map<std::pair<uint64_t, uint64_t>, Total>;

class Lane {
 public:
  class Host {
   public:
    virtual void Respond(uint32_t link, std::string response) = 0;
    // Done once the link has reached the process's memory, or cannot.
    virtual void Probe(uint32_t link, Done done) = 0;
    virtual Group* FindGroup(const std::string& id) const = 0;

   protected:
    ~Host() = default;
  };

  // What the lanes of one user share.
  struct Account {
    size_t calls = 0;
  };

  struct Context {
    Host& host;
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
    // By NowUs. The second is 0 while it is pending.
    int64_t began, ended = 0;
    std::string error{};
  };

  explicit Lane(Context context) : context_(std::move(context)) {}
  ~Lane();

  // Lets the process make that rank's calls, naming the group by `number`.
  void Admit(uint64_t number, std::string group, uint32_t rank);
  // Its pending calls are still answered.
  void Dismiss(uint64_t number);

  // Throws ProtocolError.
  void OnRequest(std::string_view bytes);
  void OnComplete(const Complete& complete);

  // A rank's recent calls; or those that its engine has yet to answer, which may have been refused. Oldest first.
  std::vector<Record> RecordsOf(uint64_t number, bool pending) const;

 private:
  struct Member {
    uint64_t number;
    std::string group;
    uint32_t rank;
    uint64_t next = 0;
    size_t refusals = 0;
    // By ticket. Tickets rise, and are not the requests' ids, which a rank chooses.
    std::map<uint64_t, Record> pending{};
    std::deque<Record> recent{};
  };

  struct Call {
    std::shared_ptr<Member> member;
    // Of the request; 0 once it has been refused.
    uint64_t id;
  };

  void OnCall(const Request& request);
  void OnPing(uint64_t id);
  std::shared_ptr<Member> MemberOf(uint64_t number) const;
  Group& GroupOf(const Member& member) const;
  std::shared_ptr<const Shape> ShapeOf(const Request& request);
  void Enter(Member& member, Record record, std::string_view error);

  const Context context_;
  std::unordered_map<uint64_t, std::shared_ptr<Member>> members_;
  std::unordered_map<std::string, std::shared_ptr<const Shape>> shapes_;
  size_t shape_bytes_ = 0;
  // By ticket; and the tickets of those that the process waits for, by id.
  std::unordered_map<uint64_t, Call> calls_;
  std::unordered_map<uint64_t, uint64_t> tickets_;
  uint64_t last_ticket_ = 0;
  const std::shared_ptr<bool> probing_ = std::make_shared<bool>(false);
};

}  // namespace offramp::plane
