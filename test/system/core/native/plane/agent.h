// A data plane, and an owner that answers its events as the TypeScript in core/engine does.
#pragma once

#include "../../../../../core/native/plane/plane.h"
#include "encoding.h"
#include "recipes.h"

namespace offramp::test {

// Fields of Frame and Complete.
constexpr int kSubmitField = 2, kCompleteField = 3, kRoundField = 4, kErrorField = 3, kOutputField = 4;

class Agent final : public Events {
 public:
  struct LinkOwner {
    std::function<void(std::string_view)> frame;
    std::function<void(const CloseInfo&)> closed;
    std::function<void(uint32_t stripe, bool needed)> secondary;
  };

  struct Member {
    std::string id;
    const Recipe* recipe;
    size_t self;
    std::vector<std::string> engines;
    std::function<void(const Fault&)> failed;
    std::function<void(uint64_t sequence, bool needed)> reserve;
  };

  Agent(std::string name, size_t staging_bytes)
      : name(std::move(name)),
        plane(std::make_unique<Plane>(*this, BaselineKernels(), staging_bytes, kThreads, kSilenceSeconds)) {}

  void Close(uint32_t link, const std::string& reason) {
    if (plane && plane->Find(link)) LinkClosed(link, plane->Close(link, reason));
  }

  Group* Find(const std::string& id) const { return plane ? plane->FindGroup(id) : nullptr; }

  // Whether all staging and all of the budget have come back. No public call says so without waiting for a timer.
  bool IsEmpty() {
    if (plane->staged_bytes() > 0) plane->OnStagingPressure();
    return members.empty() && plane->staged_bytes() == 0 && plane->shared_.budget.taken_ == 0;
  }

  const std::string name;
  std::map<uint32_t, LinkOwner> links;
  // By the link of a direct lane.
  std::map<uint32_t, std::function<plane::Shape(const LaneState&)>> checks;
  // By handle.
  std::map<uint64_t, Member> members;
  // Null once the agent has stopped.
  std::unique_ptr<Plane> plane;

 private:
  static constexpr uint32_t kThreads = 3;
  static constexpr int kSilenceSeconds = 6;

  void LinkOpened(uint32_t) override {}
  void PeerNeeded(uint64_t, const std::string&) override {}
  plane::Shape CheckCall(uint32_t link, const LaneState& state, std::string_view) override {
    return checks.at(link)(state);
  }
  void CallCancelled(uint32_t, uint64_t) override {}
  void GroupIdle(uint64_t) override {}
  void CallOverdue(uint64_t, uint64_t, uint32_t, uint64_t) override {}
  void SecondaryNeeded(uint32_t link, uint32_t stripe) override { links.at(link).secondary(stripe, true); }
  void SecondaryClosed(uint32_t link, uint32_t stripe) override { links.at(link).secondary(stripe, false); }
  void ReserveNeeded(uint64_t group, uint64_t sequence, size_t) override { members.at(group).reserve(sequence, true); }
  void ReserveReleased(uint64_t group, uint64_t sequence) override { members.at(group).reserve(sequence, false); }
  void GroupFailed(uint64_t group, const Fault& fault) override { members.at(group).failed(fault); }
  void GroupClosed(uint64_t group) override { CHECK(members.erase(group) == 1, "a group closed twice"); }

  void LinkClosed(uint32_t link, const CloseInfo& closure) override {
    const auto entry = links.extract(link);
    CHECK(entry, "a link closed twice");
    if (entry.mapped().closed) entry.mapped().closed(closure);
  }

  void LinkFrame(uint32_t link, std::string_view frame) override {
    if (const Field submit = FieldOf(frame, kSubmitField); submit.nested) {
      return Fail(link, FieldOf(frame, 1).bytes, FieldOf(submit.bytes, 1).value, "no such group");
    }
    if (const auto& heard = links.at(link).frame) heard(frame);
  }

  void ProgramNeeded(uint64_t group, uint64_t sequence, const std::vector<RankArguments>& all_args) override {
    const Member& member = members.at(group);
    CompiledCall compiled{nullptr, Nested(kErrorField, "no such algorithm"), {}};
    const std::string signature = FieldOf(all_args[0].encoded, 2).bytes;
    for (const Shape& shape : member.recipe->shapes) {
      if (shape.signature != signature) continue;
      const auto& [words, engines, balance] = shape.engines[member.self];
      std::vector<std::string> peers;
      for (size_t engine : engines) peers.push_back(member.engines[engine]);
      compiled = {std::make_shared<Program>(words.data(), words.size(), peers), {}, balance};
    }
    if (Group* open = Find(member.id)) open->Load(sequence, std::make_shared<CompiledCall>(compiled));
  }

  void CallMismatched(uint64_t group, uint64_t, const std::vector<Ticket>& tickets,
                      std::string_view all_args) override {
    Answer(group, tickets, "mismatched by " + std::to_string(FieldsOf(all_args).size()));
  }

  void CallStopped(uint64_t group, uint64_t, const std::vector<Ticket>& tickets) override {
    Answer(group, tickets, "stopped");
  }

  void Answer(uint64_t group, const std::vector<Ticket>& tickets, const std::string& error) {
    const Member& member = members.at(group);
    for (const auto& [rank, ticket, link] : tickets) Fail(link, member.id, ticket, error);
  }

  void Fail(uint32_t link, const std::string& group, uint64_t ticket, const std::string& error) {
    // A lane reads its failures.
    const std::string failure = checks.count(link) > 0 ? Nested(2, error) : error;
    plane->Send(link, Nested(1, group) + Nested(kCompleteField, Number(2, ticket) + Nested(kErrorField, failure)));
  }
};

}  // namespace offramp::test
