// A model of the engines: they answer `attach`, notice each other's loss, and spread a group's end.
import { EnginePort } from "../../../../../dist/core/groups/engine-port.js";
import { ErrorCode } from "../../../../../dist/common/api.js";
import { SILENCE_MS } from "./plan.js";

/** By when a silent engine has been noticed. */
export const NOTICED_MS = SILENCE_MS + 1000;

export class Engine {
  /** By id: the `ranks` that are attached, and the `error` that it has ended with. */
  groups = new Map();
  /** When the others can know that it is gone, or has lost its host. */
  lostAt = Infinity;
  alive = true;
  #due = { down: 0, up: 0 };

  constructor(world, home, identity) {
    Object.assign(this, { world, home, identity, own: identity === home.identity });
    this.link = { kind: this.own ? "local" : "dma", send: (frame) => this.#send(frame) };
    this.port = new EnginePort(this.link, () => identity);
    world.engines.all.set(identity.bootId, this);
  }

  /** Its host and the other engines each notice in their own time. */
  die(silently) {
    if (!this.alive) return;
    this.alive = false;
    const { world, home, link } = this;
    this.diedBeforeHome = home.alive;
    const notice = () => (silently ? world.random.between(SILENCE_MS, NOTICED_MS) : world.delay());
    const ms = notice();
    this.lostAt = world.events.now + ms;
    world.engines.checkAfter(ms);
    home.read(this.#next("up", notice()), () => {
      link.handler.closed((link.closure = { reason: "it died", fenced: !silently }));
      home.wakeRanks();
    });
  }

  end(id, error) {
    const group = this.groups.get(id);
    if (!this.alive || !group || group.error) return;
    group.error = error;
    this.#tell(id, { $case: "end", end: { error, fromSequence: 0, progress: [] } });
    this.world.engines.spread(id, this, error);
  }

  #send({ group, body }) {
    if (!this.home.alive || this.link.closure) return;
    if (body.$case === "end") this.world.engines.groups.get(group).ended = true;
    this.world.events.after(this.#next("down"), () => this.alive && this.#take(group, body));
  }

  #take(id, body) {
    const group = this.groups.get(id);
    if (body.$case === "attach") return this.#attach(id, body.attach);
    if (body.$case === "end") return this.end(id, body.end.error);
    if (body.$case === "formed") return group && this.world.engines.formed(id, this, group.error);
    if (body.$case !== "detach") throw new Error(`a home agent sent ${body.$case}`);
    group?.ranks.delete(body.detach.rank);
    if (group?.error && group.ranks.size === 0) this.groups.delete(id);
  }

  #attach(id, { table, ranks }) {
    const { world } = this;
    const engineOf = (rank) => table.agents[table.locations[table.locationIndexes[rank]].engine];
    if (ranks.some((rank) => engineOf(rank).bootId !== this.identity.bootId))
      return world.fail(`${this.identity.name} was asked to attach another engine's rank`);
    if (!this.groups.has(id)) this.groups.set(id, { ranks: new Set(), error: undefined });
    const group = this.groups.get(id);
    for (const rank of ranks) group.ranks.add(rank);
    const { unaware, loss, doubtful } = world.engines.groups.get(id);
    if (!group.error) unaware.add(this);
    if (loss) this.end(id, loss);
    // It waits for a neighbour that does not answer, or has none such.
    const ms = doubtful && !loss && world.random.chance(0.5) ? NOTICED_MS : world.delay();
    world.events.after(ms, () => this.#tell(id, { $case: "attached", attached: { ranks, error: group.error } }));
  }

  #tell(group, body) {
    if (!this.alive) return;
    this.home.read(this.#next("up"), () => {
      if (!this.link.closure) this.link.handler.frame({ group, body });
      this.home.wakeRanks();
    });
  }

  /** A delay that keeps the link's order. */
  #next(way, ms = this.own ? 0 : this.world.delay() / 10) {
    const { now } = this.world.events;
    return (this.#due[way] = Math.max(this.#due[way] + 1e-6, now + ms)) - now;
  }
}

/** What passes between the engines. It is not carried by the simulated network. */
export class Engines {
  /** By boot id. */
  all = new Map();
  /** By id. */
  groups = new Map();

  constructor(world) {
    this.world = world;
  }

  /** `members` has each rank's engine. */
  expect(id, members) {
    const engines = [...new Set(members)];
    const doubtful = engines.some(({ alive }) => !alive);
    this.groups.set(id, { members, engines, doubtful, unaware: new Set(), ended: false, loss: undefined });
    this.checkAfter(this.world.delay());
  }

  /** Only to the engines that have the group by now. */
  spread(id, from, error) {
    const group = this.groups.get(id);
    group.ended = true;
    group.unaware.delete(from);
    for (const engine of group.unaware) this.world.events.after(this.world.delay(), () => engine.end(id, error));
    group.unaware.clear();
  }

  /** An engine repeats the group's end, or else asks the next, which says so if it has dropped the group. */
  formed(id, from, error) {
    if (error) return this.spread(id, from, error);
    const { engines } = this.groups.get(id);
    const next = engines[(engines.indexOf(from) + 1) % engines.length];
    if (!next.alive || next.groups.has(id)) return;
    const message = `${next.identity.name} no longer has the group`;
    this.spread(id, undefined, { code: ErrorCode.PEER_LOST, message, ranks: [] });
  }

  checkAfter(ms) {
    this.world.events.after(ms + 1e-3, () => {
      for (const [id, group] of this.groups) {
        const lost = !group.loss && this.#findLost(group.engines);
        if (!lost) continue;
        const ranks = [...group.members.keys()].filter((rank) => group.members[rank] === lost);
        group.loss = { code: ErrorCode.PEER_LOST, message: `lost ${lost.identity.name}`, ranks };
        this.spread(id, undefined, group.loss);
      }
    });
  }

  #findLost(engines) {
    const { events, network } = this.world;
    const lost = engines.find(({ lostAt }) => lostAt <= events.now);
    if (lost || engines.length === 1) return lost;
    for (const { from, near, far } of network.cuts) {
      if (events.now < from + SILENCE_MS || !engines.some(({ home }) => near.has(home.node))) continue;
      const beyond = engines.find(({ home }) => far.has(home.node));
      if (beyond) return beyond;
    }
    return engines.find(({ home }) => home.frozen && events.now >= home.frozenAt + SILENCE_MS);
  }
}
