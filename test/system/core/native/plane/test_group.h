// One group: its engines, and its ranks, which submit calls and check what comes of them.
#pragma once

#include "cluster.h"
#include "memory.h"
#include "oracle.h"

namespace offramp::test {

inline std::string SubmitFrame(const std::string& group, uint64_t ticket, uint64_t sequence, const std::string& args,
                               const std::string& operands) {
  return Nested(1, group) +
         Nested(kSubmitField, Number(1, ticket) + Number(2, sequence) + Nested(3, args) + operands + Number(9, 60'000));
}

inline std::string Span(Remote start, size_t offset, size_t length) {
  return Number(1, start.key) + Number(2, start.offset + offset) + Number(3, length);
}

class TestGroup {
 public:
  // One rank's side of a call.
  struct Call {
    size_t rank;
    uint64_t sequence;
    std::string expected;
    // Its input and then its output, unless they travel in frames.
    std::shared_ptr<Memory> memory;
    size_t output_at = 0;
    // If it is mismatched: what its memory must still hold.
    std::optional<std::string> untouched{};
    bool over = false, revoked = false;
  };

  // `rank_links` has a link for each rank, whose first end is the engine's.
  TestGroup(Cluster& cluster, const Recipe& recipe, std::vector<Agent*> agents, std::vector<Pair*> links)
      : recipe(recipe), engines(std::move(agents)), rank_links(std::move(links)), cluster_(cluster) {
    std::vector<std::string> names;
    for (const Agent* engine : engines) names.push_back(engine->name);
    for (size_t self = 0; self < engines.size(); self++) {
      Agent::Member& member = engines[self]->members[handle_] = {id, &recipe, self, names, {}, {}};
      member.failed = [this](const Fault& fault) { OnFailure(fault.message); };
      member.reserve = [this](uint64_t sequence, bool needed) { reserve(sequence, needed); };
      std::vector<uint32_t> ranks;
      for (size_t rank = 0; rank < rank_links.size(); rank++) {
        if (recipe.engine_of[rank] == self) ranks.push_back(rank);
      }
      engines[self]->plane->OpenGroup(
          {id, handle_, handle_, names, self, ranks, recipe.window, kSlotsPerPass * recipe.chunk_bytes});
      for (uint32_t rank : ranks) {
        engines[self]->Find(id)->Attach(rank, rank_links[rank]->link(0));
        rank_links[rank]->owner(0).closed = [this](const CloseInfo& closure) { OnFailure(closure.reason); };
        rank_links[rank]->owner(1).closed = [this, rank](const CloseInfo& closure) { OnRankLinkClosed(rank, closure); };
        rank_links[rank]->owner(1).frame = [this](std::string_view frame) { OnFrame(frame); };
      }
    }
  }

  // Every rank makes a call. In a `mismatched` one, some rank refuses or asks for something else.
  void Submit(const Shape& shape, bool mismatched = false) {
    std::vector<std::string> inputs;
    while (inputs.size() < rank_links.size()) inputs.push_back(Noise(InputBytes(shape, rank_links.size())));
    const size_t odd = mismatched ? Below(rank_links.size()) : SIZE_MAX;
    for (size_t rank = 0; rank < rank_links.size(); rank++) {
      const std::string& input = inputs[rank];
      Call& call = calls.emplace_back(Call{rank, started_, Expected(shape, inputs, rank), nullptr});
      const std::shared_ptr<Link> link = rank_links[rank]->link(1);
      if ((call.over = !link)) continue;
      const size_t length = call.expected.size();
      std::string operands = Nested(5, input) + Number(7, length), args = Number(1, rank) + Nested(2, shape.signature);
      if (!shape.eager() && (shape.in_place || std::max(input.size(), length) > 32 * 1024 || !OneIn(4))) {
        call.output_at = shape.in_place ? 0 : input.size();
        call.memory = std::make_shared<Memory>(input + std::string(shape.in_place ? 0 : length, 0));
        const Remote start = link->Grant(call.memory->id, call.memory->region());
        operands = Nested(4, Span(start, 0, input.size())) + Nested(6, Span(start, call.output_at, length));
      }
      if (mismatched) call.untouched = call.memory ? call.memory->view() : "";
      if (rank == odd) args = OneIn(2) ? args + Nested(5, "") : Number(1, rank) + Nested(2, Number(1, 1));
      operands += Number(8, shape.in_place);
      rank_links[rank]->agents[1]->plane->Send(link->id, SubmitFrame(id, calls.size() - 1, started_, args, operands));
    }
    started_++;
  }

  void SubmitSome(size_t count) {
    while (count-- > 0) Submit(Pick(recipe.shapes), OneIn(8));
  }

  // Each engine hears of it at its own time.
  void CutOff(uint64_t from) {
    may_fail_from = std::min(may_fail_from, from);
    for (Agent* engine : engines) {
      cluster_.Later(OfBits(4), [this, engine, from] {
        if (Group* group = engine->Find(id)) group->CutOff(from);
      });
    }
  }

  void OnFailure(const std::string& reason) {
    CHECK(may_fail_from == 0, "a healthy group failed: " + reason);
    failures.push_back(reason);
    CutOff(0);
  }

  void OnRankLinkClosed(size_t rank, const CloseInfo& closure) {
    OnFailure(closure.reason);
    for (Call& call : calls) {
      if (call.rank == rank && !call.over) End(call, closure.fenced);
    }
  }

  void Close() {
    for (Agent* engine : engines) {
      if (engine->plane) engine->plane->CloseGroup(id);
    }
  }

  bool over() const {
    return std::all_of(calls.begin(), calls.end(), [](const Call& call) { return call.over; });
  }

  void Await() {
    cluster_.Await("the end of a group's calls", [this] { return over(); });
  }

 private:
  static inline uint64_t last_handle_ = 0;
  const uint64_t handle_ = ++last_handle_;

 public:
  const std::string id = "group " + std::to_string(handle_);
  const Recipe& recipe;
  const std::vector<Agent*> engines;
  const std::vector<Pair*> rank_links;
  // By ticket.
  std::deque<Call> calls;
  uint64_t may_fail_from = UINT64_MAX;
  std::vector<std::string> failures;
  // Set when the group's traffic is being mutated, so its ranks may get any answer.
  bool tampered = false;
  // As ReserveNeeded and ReserveReleased, from any engine.
  std::function<void(uint64_t sequence, bool needed)> reserve = [](uint64_t, bool) {};

 private:
  void OnFrame(std::string_view frame) {
    const std::string complete = FieldOf(frame, kCompleteField).bytes;
    const uint64_t ticket = FieldOf(complete, 2).value;
    if (tampered) return ticket < calls.size() ? End(calls[ticket], false) : void();
    Call& call = calls.at(ticket);
    CHECK(!call.over, "a call was answered twice");
    const std::string error = FieldOf(complete, kErrorField).bytes;
    if (call.untouched) {
      CHECK(!error.empty() && (!call.memory || call.memory->view() == *call.untouched), "a mismatched call ran");
      CHECK(error == "mismatched by " + std::to_string(rank_links.size()) || call.sequence >= may_fail_from, error);
    } else if (!error.empty()) {
      CHECK(call.sequence >= may_fail_from, "a healthy call failed: " + error);
    } else if (!call.revoked) {
      const std::string small = FieldOf(complete, kOutputField).bytes;
      CHECK((call.memory ? call.memory->view().substr(call.output_at) : small) == call.expected, "a wrong result");
    }
    End(call, true);
  }

  static void End(Call& call, bool fenced) {
    call.over = true;
    if (call.memory && fenced) call.memory->Fence();
  }

  Cluster& cluster_;
  uint64_t started_ = 0;
};

// Engines that all have links to each other, and one host for their ranks.
struct Site {
  // The first engine may be another site's too.
  Site(Cluster& cluster, size_t count, Agent* first = nullptr, std::function<Sockets()> sockets = AnySockets)
      : cluster(cluster), host(cluster.Add()) {
    while (engines.size() < count) {
      Agent& engine = engines.empty() && first ? *first : cluster.Add();
      for (Agent* other : engines) fabric.push_back(&cluster.Join(*other, engine, LinkKind::kTcp, false, sockets));
      engines.push_back(&engine);
    }
  }

  Pair& AddRankLink(Agent& engine, std::function<Sockets()> sockets = AnySockets, LinkKind kind = LinkKind(Below(3))) {
    return cluster.Join(engine, kind == LinkKind::kLocal ? engine : host, kind, true, sockets);
  }

  TestGroup& Form(const Recipe& recipe, std::function<Sockets()> sockets = AnySockets) {
    std::vector<Pair*> rank_links;
    for (size_t engine : recipe.engine_of) rank_links.push_back(&AddRankLink(*engines[engine], sockets));
    return Form(recipe, rank_links);
  }

  TestGroup& Form(const Recipe& recipe, const std::vector<Pair*>& rank_links) {
    for (Pair* pair : fabric) {
      for (int end : {0, 1}) {
        pair->owner(end).closed = [this](const CloseInfo& closure) {
          for (TestGroup& test_group : groups) test_group.OnFailure(closure.reason);
        };
      }
    }
    return groups.emplace_back(cluster, recipe, std::vector(engines.begin(), engines.begin() + recipe.engines),
                               rank_links);
  }

  Cluster& cluster;
  Agent& host;
  std::vector<Agent*> engines;
  std::vector<Pair*> fabric;
  std::list<TestGroup> groups;
};

}  // namespace offramp::test
