// Collectives: healthy, aborted, and short of staging.
#pragma once

#include "team.h"

namespace offramp::test {

// Rounds take the recipes in turn.
inline void EveryShape(uint64_t round) {
  const Recipe& recipe = recipes[round % recipes.size()];
  Cluster cluster;
  Site site(cluster, recipe.engines);
  Team& team = site.Form(recipe);
  for (const Shape& shape : recipe.shapes) {
    team.Submit(shape);
    if (OneIn(4)) team.Submit(shape, OneIn(2));
    if (OneIn(3)) team.Await();
  }
  team.Await();
  team.Close();
  cluster.AwaitEmpty();
}

inline void StopAgent(Agent& agent, Team& team) {
  agent.plane.reset();
  for (size_t rank = 0; rank < team.homes.size(); rank++) {
    const Pair& home = *team.homes[rank];
    if (home.agents[1] == &agent) team.OnHomeClosed(rank, {"it has stopped", home.kind != LinkKind::kDma});
  }
}

inline void Disturb(Site& site, Team& team) {
  Pair& pair = site.fabric.empty() || OneIn(2) ? *Pick(team.homes) : *Pick(site.fabric);
  const int end = Below(2);
  Agent& agent = *pair.agents[end];
  Team::Call& call = Pick(team.calls);
  if (OneIn(4)) return team.CutOff(call.sequence);
  team.may_fail_from = 0;
  switch (Below(7)) {
    case 0:
      if (Pick(team.engines)->plane) team.Close();
      return team.CutOff(0);
    case 1:
    case 2:
      return agent.Close(pair.ids[end], "the test closed it");
    case 3:
      // It replaces the secondary with one that has hung up.
      if (!pair.link(end)) return;
      return agent.plane->Attach(pair.ids[end], 1 + Below(2), std::move(UnixSockets()[0]), false,
                                 end == 1 && pair.served);
    case 4:
      pair.refuses_secondaries = true;
      return;
    case 5:
      call.revoked = true;
      if (const auto link = team.homes[call.rank]->link(1); link && call.memory) link->Revoke(call.memory->id);
      return;
    default:
      return StopAgent(agent, team);
  }
}

// Another group shares the first engine, and goes on unless that one stops.
inline void Aborts(uint64_t) {
  const Recipe& recipe = AnyRecipe();
  Cluster cluster;
  Site site(cluster, recipe.engines), other(cluster, 2, site.engines[0]);
  Team &team = site.Form(recipe), &bystander = other.Form(recipes[0]);
  team.SubmitSome(1 + Below(3));
  bystander.SubmitSome(2);
  for (int faults = 1 + OneIn(4); faults > 0; faults--) {
    for (uint64_t turns = Below(40) + OfBits(8); turns > 0 && !team.over(); turns--) cluster.Turn(1);
    Disturb(site, team);
    if (site.engines[0]->plane) continue;
    bystander.may_fail_from = 0;
    StopAgent(*site.engines[0], bystander);
  }
  for (Team* each : {&team, &bystander}) {
    each->Await();
    each->Close();
  }
  cluster.AwaitEmpty();
}

// The budget holds a few groups' reserves, or none. As in reserves.ts, the other calls wait their turn.
inline void TinyBudget(uint64_t) {
  Cluster cluster(OfBits(16));
  Site site(cluster, 4);
  struct Turn {
    Team* team;
    uint64_t sequence;
  };
  std::deque<Turn> turns;
  std::map<std::pair<Team*, uint64_t>, size_t> heard;
  const auto proceed = [&] {
    for (Agent* engine : turns[0].team->engines) {
      CHECK(engine->Find(turns[0].team->id)->Proceed(turns[0].sequence), "a call that waited did not start");
    }
  };
  while (site.teams.size() < 24) {
    Team& team = site.Form(SmallRecipe());
    team.reserve = [&, team = &team](uint64_t sequence, bool needed) {
      if (++heard[{team, sequence}] % team->engines.size() != 0) return;
      needed ? turns.push_back({team, sequence}) : turns.pop_front();
      if (needed ? turns.size() == 1 : !turns.empty()) proceed();
    };
    team.SubmitSome(2);
  }
  for (Team& team : site.teams) team.Await();
  for (Team& team : site.teams) team.Close();
  cluster.AwaitEmpty();
}

}  // namespace offramp::test
