// One run of one host agent: the product's `Groups`, in a simulated process.
import { Groups } from "../../../../../dist/core/groups/groups.js";
import { Totals } from "../../../../../dist/core/groups/recorder.js";
import { Side } from "../../../../../dist/common/api.js";
import { Agent as Identity } from "../../../../../dist/common/agents/internal.js";
import { Engine } from "./engines.js";
import { Process } from "./events.js";
import { SILENCE_MS } from "./plan.js";

const TUNING = { chunkBytes: 65536, window: 4, eagerBytes: 1024 };

export class Agent extends Process {
  ranks = [];
  /** Of its open connections. */
  ends = new Set();
  diedAt = Infinity;
  frozenAt = Infinity;
  sent = { messages: 0, tables: new Map() };

  constructor(world, node) {
    super(world.events);
    Object.assign(this, { world, node, identity: identify(world, node, Side.HOST) });
    this.name = this.identity.name;
    const own = new Engine(world, this, this.identity);
    /** Every one that it has had. */
    this.engines = [own];
    for (let count = 0; count < node.dpus; count++) this.pair();
    const dpus = () => this.engines.filter(({ own, link }) => !own && !link.closure).map(({ port }) => port);
    const network = {
      clock: this,
      silenceSeconds: SILENCE_MS / 1000,
      self: () => this.identity,
      newId: () => world.newId("g"),
      dial: (to, _, handler) => world.network.dial(this, to, handler),
    };
    this.groups = new Groups({ own: own.port, dpus, whyNoDpu: () => "" }, network, TUNING, new Totals(), { warn() {} });
  }

  pair() {
    this.engines.push(new Engine(this.world, this, identify(this.world, this.node, Side.DPU)));
  }

  wakeRanks() {
    for (const rank of this.ranks) rank.wake();
  }

  /** `silently` is with its machine, so that nothing closes its connections. */
  die(silently) {
    this.alive = false;
    this.diedAt = this.world.events.now;
    this.node.off = silently;
    for (const end of this.ends) {
      if (silently) end.dropSome();
      else end.sever();
    }
    for (const engine of this.engines) engine.die(silently);
  }

  /** What it still holds. */
  leftovers() {
    const { groups } = this;
    const counts = {
      timers: this.timers,
      streams: this.ends.size,
      localJoins: groups.joins.localJoins.size + groups.joins.open.size,
      pendingJoins: groups.rendezvous.pendingJoins.size,
      groups: groups.running().length,
      memberships: this.engines.filter(({ port }) => port.attached || port.ranks !== 0).length,
      "ranks at engines": this.engines
        .flatMap(({ alive, groups }) => (alive ? [...groups.values()] : []))
        .reduce((sum, { ranks }) => sum + ranks.size, 0),
    };
    return Object.keys(counts).filter((what) => counts[what] > 0);
  }
}

function identify(world, { name: node }, side) {
  const bootId = world.newId(side === Side.HOST ? "h" : "d");
  return Identity.create({ bootId, node, name: `${node}.${bootId}`, side, address: node, protocol: 1, workers: 1 });
}
