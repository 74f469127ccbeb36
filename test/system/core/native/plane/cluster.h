// Agents in one process. Their main loops take turns on this thread, in a random order; their other threads are real.
#pragma once

#include <poll.h>

#include <list>
#include <set>

#include "agent.h"
#include "sockets.h"

namespace offramp::test {

enum class LinkKind { kTcp, kDma, kLocal };

// Both ends of a link. The first dials.
struct Pair {
  Agent* agents[2];
  LinkKind kind;
  // Whether the second end belongs to a host.
  bool served;
  std::function<Sockets()> sockets;
  uint32_t ids[2] = {};
  std::set<uint32_t> secondaries{};
  bool refuses_secondaries = false;

  std::shared_ptr<Link> link(int end) const {
    return agents[end]->plane ? agents[end]->plane->Find(ids[end]) : nullptr;
  }
  Agent::LinkOwner& owner(int end) const { return agents[end]->links.at(ids[end]); }

  void SecondaryRequest(uint32_t stripe, Sockets ends) {
    for (int end : {0, 1}) {
      if (link(end)) agents[end]->plane->Attach(ids[end], stripe, std::move(ends[end]), end == 0, end == 1 && served);
    }
  }
};

class Cluster {
 public:
  explicit Cluster(size_t staging_bytes = 256 << 20) : staging_bytes_(staging_bytes) {}
  // Threads may still be using the rest.
  ~Cluster() {
    for (Agent& agent : agents_) agent.plane.reset();
  }

  Agent& Add() { return agents_.emplace_back("agent " + std::to_string(agents_.size()), staging_bytes_); }

  Pair& Join(Agent& near, Agent& far, LinkKind kind, bool served, std::function<Sockets()> sockets = AnySockets) {
    Pair& pair = pairs_.emplace_back(Pair{{&near, &far}, kind, served, sockets});
    const auto local = MakeLocalLinks();
    Sockets ends = kind == LinkKind::kLocal ? Sockets() : sockets();
    for (int end : {0, 1}) {
      std::shared_ptr<Link> link = end == 0 ? local.first : local.second;
      if (kind != LinkKind::kLocal) link = kind == LinkKind::kTcp ? MakeTcpLink() : MakeDmaLink();
      Agent& agent = *pair.agents[end];
      pair.ids[end] = agent.plane->Open(link, std::move(ends[end]), end == 0);
      if (!served) agent.plane->Route(pair.agents[1 - end]->name, pair.ids[end], true);
      agent.links[pair.ids[end]].secondary = [&pair, &agent, end](uint32_t stripe, bool needed) {
        if (!needed) return void(pair.secondaries.erase(stripe));
        if (pair.refuses_secondaries) return agent.plane->Refuse(pair.ids[end], stripe, "it refused a secondary");
        if (pair.secondaries.insert(stripe).second) pair.SecondaryRequest(stripe, pair.sockets());
      };
    }
    return pair;
  }

  // Runs a job after about that many turns, or sooner if nothing else happens.
  void Later(uint64_t turns, std::function<void()> job) { later_.emplace(turn_ + turns, std::move(job)); }

  // Drives one agent that has work. False if none had any within that time.
  bool Turn(int wait_ms) {
    bool busy = each_turn && each_turn();
    if (!later_.empty() && later_.begin()->first <= turn_) later_.extract(later_.begin()).mapped()();
    turn_++;
    std::vector<pollfd> watched;
    std::vector<Plane*> planes, ready;
    for (Agent& agent : agents_) {
      if (!agent.plane) continue;
      // Any call may have left it work, which its descriptor would not show.
      if (agent.plane->main_->loop.HasDeferred() || agent.plane->main_->executor.HasWork() ||
          !agent.plane->main_->transmitting_.empty()) {
        ready.push_back(agent.plane.get());
      }
      planes.push_back(agent.plane.get());
      watched.push_back({agent.plane->fd(), POLLIN, 0});
    }
    busy |= !later_.empty();
    poll(watched.data(), watched.size(), busy || !ready.empty() ? 0 : wait_ms);
    for (size_t at = 0; at < planes.size(); at++) {
      if (watched[at].revents) ready.push_back(planes[at]);
    }
    if (!ready.empty()) Pick(ready)->Drive(true);
    return busy || !ready.empty();
  }

  void Await(const char* what, const std::function<bool()>& done) {
    for (const int64_t deadline = NowMs() + kPatienceMs; !done(); Turn(1)) {
      CHECK(NowMs() < deadline, std::string("this never came: ") + what);
    }
  }

  void AwaitEmpty() {
    Await("the last job", [this] { return later_.empty(); });
    for (Agent& agent : agents_) Await("all staging and budget", [&] { return !agent.plane || agent.IsEmpty(); });
    for (const Pair& pair : pairs_) {
      for (int end : {0, 1}) {
        Await("the end of all credits",
              [&] { return !pair.link(end) || !pair.agents[end]->plane->ActivityOf(pair.ids[end]).busy; });
      }
    }
  }

  // Returns whether it did anything.
  std::function<bool()> each_turn;

 private:
  static constexpr int64_t kPatienceMs = 30'000;

  const size_t staging_bytes_;
  std::list<Agent> agents_;
  std::list<Pair> pairs_;
  std::multimap<uint64_t, std::function<void()>> later_;
  uint64_t turn_ = 0;
};

}  // namespace offramp::test
