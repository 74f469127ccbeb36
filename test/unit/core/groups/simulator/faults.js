// Strikes with a plan's faults: at random times, or as the Nth message of some kind is sent.
import { NOTICED_MS } from "./engines.js";
import { SILENCE_MS } from "./plan.js";

export class Faults {
  #aimed = [];
  /** Of the node whose next connections are to be reset too. */
  #resets = new Map();

  constructor(world) {
    this.world = world;
  }

  arm(inJoin) {
    const { plan, random, events } = this.world;
    for (const fault of plan.faults.filter((fault) => fault.inJoin === inJoin)) {
      if (fault.message) this.#aimed.push({ ...fault });
      else events.after(random.scale(plan.delayMs / 10, inJoin ? 5 * plan.delayMs : 15_000), () => this.strike(fault));
    }
  }

  disarm() {
    this.#aimed = [];
    this.#resets.clear();
  }

  sent(end, kind) {
    if (kind === "greeting" && this.#resets.get(end.node)?.delete(end.peer.node)) this.#reset(end);
    this.aim(kind, end.node, end.peer.node, end);
  }

  aim(kind, from, to = from, end = undefined) {
    for (const fault of this.#aimed) {
      if (fault.message !== kind || --fault.nth !== 0) continue;
      this.world.count("faults aimed at a message");
      this.strike(fault, { sender: from, receiver: to }[fault.at], end);
    }
  }

  strike({ kind }, node = this.world.random.pick(this.world.nodes), end = undefined) {
    const { world } = this;
    if (!node.agent.alive) return;
    world.trace?.(`${kind} at ${node.agent.name}`);
    if (this.#apply(kind, node.agent, end) !== false) world.count(`fault: ${kind}`);
  }

  /** Returns false if there was nothing to strike. */
  #apply(kind, agent, end) {
    const { random, plan, oracle, events } = this.world;
    const rank = random.pick(agent.ranks.filter(({ running }) => running));
    const short = () => random.between(0.2, 1) * (SILENCE_MS - 1100 - 3 * plan.delayMs);
    const long = () => random.between(SILENCE_MS - 1000, random.pick([8000, 20_000]));
    switch (kind) {
      case "abort":
        return rank ? rank.abort() : false;
      case "rank death":
      case "rank leave":
        // Not from inside the product's call that sent the message.
        return rank ? events.after(0, () => rank.exit(kind === "rank leave")) : false;
      case "death of a node's ranks":
        return rank ? events.after(0, () => agent.ranks.forEach((each) => each.exit())) : false;
      case "cancel":
        oracle.history.disturb();
        return rank ? rank.cancel() : false;
      case "DPU death":
        return this.#killDpu(agent);
      case "agent death":
      case "machine death":
        return this.#killAgent(agent, kind === "machine death");
      case "short freeze":
        return this.#freeze(agent, short());
      case "long freeze":
        return this.#freeze(agent, long());
      case "short partition":
        return this.#partition(agent.node, short());
      case "long partition":
        return this.#partition(agent.node, long());
      case "lasting partition":
        return this.#partition(agent.node, Infinity);
      case "reset":
        return this.#reset(end ?? random.pick([...agent.ends]));
    }
    throw new Error(`there is no fault called ${kind}`);
  }

  #killDpu(agent) {
    const { random, oracle } = this.world;
    const dpu = random.pick(agent.engines.filter(({ own, alive }) => !own && alive));
    if (!dpu) return false;
    oracle.history.disturb();
    dpu.die(random.chance(0.3));
    agent.read(random.scale(100, 10_000), () => agent.pair());
  }

  #killAgent(agent, silently) {
    const { world } = this;
    world.oracle.history.disturb();
    agent.die(silently);
    world.network.retry();
    if (world.random.chance(0.5)) world.events.after(world.random.scale(0.01, 15_000), () => world.restart(agent.node));
  }

  #freeze(agent, ms) {
    const { events, engines, network, oracle, random } = this.world;
    oracle.history.froze(agent.node, ms);
    if (!agent.frozen) agent.frozenAt = events.now;
    agent.freeze();
    events.after(ms, () => (agent.thaw(), network.retry()));
    const noticed = random.between(SILENCE_MS, NOTICED_MS);
    if (ms < noticed) return;
    engines.checkAfter(noticed);
    // Its DPUs give it up, and it pairs with them again.
    events.after(noticed, () => {
      for (const dpu of agent.engines.filter(({ own, alive }) => !own && alive)) {
        dpu.die(false);
        agent.read(0, () => agent.pair());
      }
    });
  }

  #partition(node, ms) {
    const { world } = this;
    const { random, nodes, network, events } = world;
    const shape = random.pick(["two sides", "two sides", "one node", "non-transitive", "one way"]);
    const share = shape === "one node" ? 0 : random.pick([0, 0.3, 0.5]);
    const near = new Set(nodes.filter((other) => other === node || random.chance(share)));
    const far = new Set(
      nodes.filter((other) => !near.has(other) && (shape !== "non-transitive" || random.chance(0.5))),
    );
    if (far.size === 0) return false;
    const ways = shape === "one way" ? random.pick(["out", "in"]) : "both";
    const blocks = (from, to) =>
      (ways !== "in" && near.has(from) && far.has(to)) || (ways !== "out" && far.has(from) && near.has(to));
    const cut = { near, far, blocks, from: events.now, loud: random.chance(0.2) };
    const names = (side) => [...side].map(({ name }) => name).join();
    world.trace?.(`  ${names(near)} from ${names(far)}, ${ways}${cut.loud ? ", loud" : ""}, for ${ms} ms`);
    world.count(`partition: ${shape}`);
    world.oracle.history.cut(cut, ms);
    network.cuts.add(cut);
    world.engines.checkAfter(random.between(SILENCE_MS, NOTICED_MS));
    if (ms < Infinity) events.after(ms, () => (network.cuts.delete(cut), network.retry()));
  }

  #reset(end) {
    if (!end?.open || end.node === end.peer.node) return false;
    const { network, oracle, random } = this.world;
    const [caller, called] = end.dialled ? [end.node, end.peer.node] : [end.peer.node, end.node];
    this.world.trace?.(`  reset ${caller.name} to ${called.name}`);
    oracle.history.reset(caller, called);
    network.reset(end);
    if (random.chance(0.25)) this.#resets.set(caller, new Set([called]));
  }
}
