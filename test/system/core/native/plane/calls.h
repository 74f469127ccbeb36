// Collectives: healthy, aborted, and short of staging.
#pragma once

#include "test_group.h"

namespace offramp::test {

// Each round uses the next recipe.
inline void EveryShape(uint64_t round) {
  const Recipe& recipe = recipes[round % recipes.size()];
  Cluster cluster;
  Site site(cluster, recipe.engines);
  TestGroup& test_group = site.Form(recipe);
  for (const Shape& shape : recipe.shapes) {
    test_group.Submit(shape);
    if (OneIn(4)) test_group.Submit(shape, OneIn(2));
    if (OneIn(3)) test_group.Await();
  }
  test_group.Await();
  test_group.Close();
  cluster.AwaitEmpty();
}

inline void StopAgent(Agent& agent, TestGroup& test_group) {
  agent.plane.reset();
  for (size_t rank = 0; rank < test_group.rank_links.size(); rank++) {
    const Pair& home = *test_group.rank_links[rank];
    if (home.agents[1] == &agent) test_group.OnRankLinkClosed(rank, {"it has stopped", home.kind != LinkKind::kDma});
  }
}

inline void Disturb(Site& site, TestGroup& test_group) {
  Pair& pair = site.fabric.empty() || OneIn(2) ? *Pick(test_group.rank_links) : *Pick(site.fabric);
  const int end = Below(2);
  Agent& agent = *pair.agents[end];
  TestGroup::Call& call = Pick(test_group.calls);
  if (OneIn(4)) return test_group.CutOff(call.sequence);
  test_group.may_fail_from = 0;
  switch (Below(7)) {
    case 0:
      if (Pick(test_group.engines)->plane) test_group.Close();
      return test_group.CutOff(0);
    case 1:
    case 2:
      return agent.Close(pair.ids[end], "the test closed it");
    case 3:
      // This replaces the secondary connection with one that has hung up.
      if (!pair.link(end)) return;
      return agent.plane->Attach(pair.ids[end], 1 + Below(2), std::move(UnixSockets()[0]), false,
                                 end == 1 && pair.served);
    case 4:
      pair.refuses_secondaries = true;
      return;
    case 5:
      call.revoked = true;
      if (const auto link = test_group.rank_links[call.rank]->link(1); link && call.memory)
        link->Revoke(call.memory->id);
      return;
    default:
      return StopAgent(agent, test_group);
  }
}

// Another group shares the first engine, and goes on unless that one stops.
inline void Aborts(uint64_t) {
  const Recipe& recipe = AnyRecipe();
  Cluster cluster;
  Site site(cluster, recipe.engines), other(cluster, 2, site.engines[0]);
  TestGroup &test_group = site.Form(recipe), &bystander = other.Form(recipes[0]);
  test_group.SubmitSome(1 + Below(3));
  bystander.SubmitSome(2);
  for (int faults = 1 + OneIn(4); faults > 0; faults--) {
    for (uint64_t turns = Below(40) + OfBits(8); turns > 0 && !test_group.over(); turns--) cluster.Turn(1);
    Disturb(site, test_group);
    if (site.engines[0]->plane) continue;
    bystander.may_fail_from = 0;
    StopAgent(*site.engines[0], bystander);
  }
  for (TestGroup* each : {&test_group, &bystander}) {
    each->Await();
    each->Close();
  }
  cluster.AwaitEmpty();
}

// The budget holds a few groups' reserves, or none. As in reserves.ts, the other calls wait and run one after another.
inline void TinyBudget(uint64_t) {
  Cluster cluster(OfBits(16));
  Site site(cluster, 4);
  struct Turn {
    TestGroup* test_group;
    uint64_t sequence;
  };
  std::deque<Turn> turns;
  std::map<std::pair<TestGroup*, uint64_t>, size_t> heard;
  const auto proceed = [&] {
    for (Agent* engine : turns[0].test_group->engines) {
      CHECK(engine->Find(turns[0].test_group->id)->Proceed(turns[0].sequence), "a call that waited did not start");
    }
  };
  while (site.groups.size() < 24) {
    TestGroup& test_group = site.Form(SmallRecipe());
    test_group.reserve = [&, test_group = &test_group](uint64_t sequence, bool needed) {
      if (++heard[{test_group, sequence}] % test_group->engines.size() != 0) return;
      needed ? turns.push_back({test_group, sequence}) : turns.pop_front();
      if (needed ? turns.size() == 1 : !turns.empty()) proceed();
    };
    test_group.SubmitSome(2);
  }
  for (TestGroup& test_group : site.groups) test_group.Await();
  for (TestGroup& test_group : site.groups) test_group.Close();
  cluster.AwaitEmpty();
}

}  // namespace offramp::test
