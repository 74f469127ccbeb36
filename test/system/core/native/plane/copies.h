// Copies within an engine and between two, some of which are stopped.
#pragma once

#include "test_group.h"

namespace offramp::test {

// One engine's task. Its ends are memory of its own, or of a host on a link.
class Copy {
 public:
  Copy(Site& site, Agent& engine) : engine_(engine), site_(site) {}

  Buffer Reach(const std::shared_ptr<Memory>& memory) {
    memories_.push_back(memory);
    const Region region = memory->region();
    if (OneIn(4)) return {region, nullptr, {}, region.length};
    const Pair& home = site_.AddRankLink(engine_);
    const Remote start = home.link(1)->Grant(memory->id, region);
    // The grant must have come first, as it has when a frame names it.
    bool heard = false;
    home.owner(0).frame = [&heard](std::string_view) { heard = true; };
    home.agents[1]->plane->Send(home.ids[1], "");
    site_.cluster.Await("a frame", [&] { return heard; });
    return {{}, home.link(0), start, region.length};
  }

  // `check` is called at the fence, unless the copy was stopped.
  void Start(const Recipe& recipe, const std::vector<double>& words, const Agent& peer, std::vector<Buffer> buffers,
             uint64_t flow, std::function<void()> check) {
    const auto program = std::make_shared<Program>(words.data(), words.size(), std::vector{peer.name});
    program->CheckBuffers({buffers[0].length, buffers[1].length});
    task_ = std::make_shared<Task>(Task{program, buffers, 0, 0, flow, engine_.plane->NewQueue(), recipe.window});
    const auto fenced = [this, check] {
      CHECK(!std::exchange(fenced_, true), "two fences");
      if (!stopped_) check();
      for (const auto& memory : memories_) memory->Fence();
    };
    const auto released = [this] { CHECK(fenced_ && !std::exchange(released_, true), "a release out of order"); };
    engine_.plane->Start(task_, {[](const Fault& fault) { CHECK(false, fault.message); }, fenced, released});
  }

  void Stop() {
    stopped_ = true;
    if (task_) engine_.plane->Stop(task_.get());
  }

  bool over() const { return released_ || !task_; }

 private:
  Agent& engine_;
  Site& site_;
  std::vector<std::shared_ptr<Memory>> memories_;
  std::shared_ptr<const Task> task_;
  bool stopped_ = false, fenced_ = false, released_ = false;
};

inline void Copies(uint64_t) {
  std::list<Copy> copies;
  Cluster cluster;
  Site site(cluster, 2);
  for (uint64_t flow = 1; flow < 8; flow += 2) {
    const Recipe& recipe = AnyRecipe();
    const std::string bytes = Noise(recipe.copy_bytes);
    const auto from = std::make_shared<Memory>(bytes), to = std::make_shared<Memory>(std::string(bytes.size(), 0));
    const auto check = [bytes, to] { CHECK(to->view() == bytes, "a wrong copy"); };
    const size_t first = Below(2);
    Agent &near = *site.engines[first], &far = *site.engines[1 - first];
    Copy &sender = copies.emplace_back(site, near), &receiver = copies.emplace_back(site, far);
    const Buffer source = sender.Reach(from);
    const bool stops = OneIn(2);
    if (OneIn(3)) {
      sender.Start(recipe, recipe.whole_copy, far, {source, sender.Reach(to)}, flow, check);
    } else {
      receiver.Start(recipe, recipe.receiving_half, near, {{}, receiver.Reach(to)}, flow, check);
      // One side of a copy must also end if the other side never starts.
      if (!stops || !OneIn(4)) sender.Start(recipe, recipe.sending_half, far, {source, {}}, flow, [] {});
    }
    if (!stops) continue;
    for (Copy* half : {&sender, &receiver}) cluster.Later(OfBits(7), [half] { half->Stop(); });
  }
  for (const Copy& copy : copies) cluster.Await("the end of a copy", [&] { return copy.over(); });
  cluster.AwaitEmpty();
}

// A local link closes as fenced at once, while other threads may be copying.
inline void LocalFence(uint64_t) {
  const Recipe& recipe = recipes[4];
  Cluster cluster;
  Site site(cluster, 1);
  Agent& engine = *site.engines[0];
  const Pair& home = site.AddRankLink(engine, nullptr, LinkKind::kLocal);
  const auto memory = std::make_shared<Memory>(std::string(recipe.copy_bytes, 0));
  const Buffer to{{}, home.link(0), home.link(1)->Grant(memory->id, memory->region()), recipe.copy_bytes};
  home.owner(1).closed = [&](const CloseInfo& closure) {
    CHECK(closure.fenced, "a local link was not fenced");
    memory->Fence();
  };
  const std::vector<double>& words = recipe.whole_copy;
  const auto program = std::make_shared<Program>(words.data(), words.size(), std::vector<std::string>());
  const auto task = std::make_shared<Task>(Task{program, {Buffer::FromBytes(Noise(recipe.copy_bytes)), to}});
  bool released = false;
  engine.plane->Start(task, {[](const Fault&) {}, [] {}, [&] { released = true; }});
  usleep(OfBits(13));
  const int end = Below(2);
  engine.Close(home.ids[end], "the test closed it");
  cluster.Await("the end of a copy", [&] { return released && engine.links.empty(); });
}

}  // namespace offramp::test
