// One schedule: a cluster, its ranks and its faults, all from one seed.
import { fromBitmap } from "../../../../../dist/common/ranks.js";
import { Agent } from "./agent.js";
import { Engines } from "./engines.js";
import { Events } from "./events.js";
import { Faults } from "./faults.js";
import { Network } from "./network.js";
import { Oracle } from "./oracle.js";
import { makePlan } from "./plan.js";
import { Random } from "./random.js";
import { Rank } from "./rank.js";

/** A schedule that is still busy after this much simulated time will never rest. */
const ENDLESS_MS = 3_600_000;
/** The rendezvous sends a table to 16 agents, and may pass it on to 16 more. */
const MAX_TABLE_COPIES = 32;

/** Resolves with the `failure`, if there is one, and with the `counts` and `maxima` of what happened. */
export async function simulate(seed, { trace, ...given } = {}) {
  const world = new World(seed, given, trace);
  await world.run().catch((error) => world.fail(`exception: ${error.stack}`));
  const { failure, counts, maxima, plan } = world;
  return { seed, failure, counts, maxima, plan };
}

class World {
  events = new Events();
  network = new Network(this);
  engines = new Engines(this);
  faults = new Faults(this);
  counts = {};
  maxima = {};
  failure;
  /** Set once the programs are done. */
  closing = false;
  #ranks = [];
  #ids = 0;
  #joined = 0;
  #counted = new Set();
  /** The agent that first made each proposal. */
  #proposers = new Map();
  #onFirstJoin;
  /** Resolves when the first table has been made. */
  firstJoin = new Promise((resolve) => (this.#onFirstJoin = resolve));

  constructor(seed, given, trace) {
    this.random = new Random(seed);
    this.plan = makePlan(seed, this.random, given);
    this.trace = trace && ((line) => trace(`${this.events.now.toFixed(3).padStart(12)} ${line}`));
    this.oracle = new Oracle(this);
    this.nodes = this.plan.dpus.map((dpus, index) => ({ name: `n${index}`, dpus, off: false }));
    for (const node of this.nodes) node.agent = new Agent(this, node);
  }

  async run() {
    const { plan, nodes, network, oracle } = this;
    this.trace?.(JSON.stringify(plan));
    this.faults.arm(true);
    plan.nodeOf.forEach((node, number) => this.#launch(nodes[node].agent, number));
    await this.#rest();
    if (this.failure) return;
    oracle.checkAtRest(this.#ranks);

    this.closing = true;
    this.faults.disarm();
    for (const rank of this.#ranks) rank.exit();
    network.cuts.clear();
    network.retry();
    await this.#rest();

    // Whatever has happened, the name can be used again.
    const agents = nodes.map(({ agent }) => agent).filter(({ alive }) => alive);
    const last = agents.slice(0, 40).map((agent, number) => new Rank(this, agent, number));
    const rendezvous = this.nodeAt(plan.rendezvous).agent.alive ? plan.rendezvous : agents[0]?.node.name;
    void Promise.all(last.map((rank) => rank.join(last.length, rendezvous))).then(() => last.map((one) => one.exit()));
    await this.#rest();
    oracle.checkAtRest(last);
    for (const agent of agents) for (const what of agent.leftovers()) this.fail(`leak: ${agent.name} keeps ${what}`);
  }

  fail(why) {
    this.trace?.(`FAILED: ${why}`);
    this.failure ??= why;
  }

  count(what) {
    this.counts[what] = (this.counts[what] ?? 0) + 1;
  }

  most(what, value) {
    this.maxima[what] = Math.max(this.maxima[what] ?? 0, value);
  }

  newId(prefix) {
    return `${prefix}${this.#ids++}`;
  }

  nodeAt(address) {
    return this.nodes[Number(address.slice(1))];
  }

  /** Of one message. Half are near the longest, and the rest of any size down to a microsecond. */
  delay() {
    const { random, plan } = this;
    return random.chance(0.5) ? random.between(0, plan.delayMs) : random.scale(0.001, plan.delayMs);
  }

  /** A launcher starts the node's ranks again if they had yet to join. */
  restart(node) {
    const { ranks } = node.agent;
    Object.assign(node, { agent: new Agent(this, node), off: false });
    this.trace?.(`${node.agent.name} starts`);
    this.count("fault: restart");
    this.oracle.history.disturb();
    this.network.retry();
    for (const { member, exited, number } of ranks) if (!member && !exited) this.#launch(node.agent, number);
  }

  /** The first group is ended as its last rank gets it, or sometimes as its first does. */
  joined() {
    const { plan, random, faults, events } = this;
    if (++this.#joined !== (plan.early ? 1 : plan.size)) return;
    faults.arm(false);
    events.after(random.scale(0.001, 100), () => {
      faults.strike({ kind: plan.cause });
      // In case that found nothing to strike.
      if (plan.cause === "DPU death") faults.strike({ kind: "abort" });
    });
  }

  /** Sees every message but heartbeats. */
  sent(end, body) {
    const { agent } = end;
    const purpose = body.greeting?.purpose;
    const table = (body.delivery ?? purpose?.delivery)?.table;
    this.trace?.(`${agent.name} > ${end.peer.node.name} ${describe(purpose ?? body)}`);
    this.most("messages from one agent", ++agent.sent.messages);
    if (purpose?.shrink) end.group = purpose.shrink.group;
    if (table) this.#tableSent(agent, table);
    else if (body.accept) this.#acceptSent(agent, end.group, body.accept);
    else if (body.decision) this.oracle.decisionSent(body.decision.proposal);
    else if (body.abandoned) this.#countOnce("ballots abandoned", `${end.group} abandoned ${body.abandoned}`);
    else if (body.prepare) this.#countOnce("ballots", `${end.group} ${body.prepare.ballot}`);
    this.faults.sent(end, table ? "delivery" : body.vote?.attached ? "acceptance" : body.$case);
  }

  #tableSent({ name, sent }, table) {
    this.#expect(table.id, this.oracle.tableSent(table));
    const copies = (sent.tables.get(table.id) ?? 0) + 1;
    sent.tables.set(table.id, copies);
    this.most("copies of a table from one agent", copies);
    if (copies > MAX_TABLE_COPIES) this.fail(`cost: ${name} sent ${copies} copies of a table`);
    this.#onFirstJoin();
  }

  #acceptSent(agent, parent, { ballot, proposal }) {
    this.#expect(proposal.id, this.oracle.proposalSent(parent, proposal));
    if (!this.#proposers.has(proposal.id)) this.#proposers.set(proposal.id, agent);
    const own = this.#proposers.get(proposal.id) === agent;
    this.#countOnce(own ? "proposals made" : "proposals adopted", `${proposal.id} ${ballot}`);
  }

  #expect(id, members) {
    if (!members) return;
    const engines = members.map(({ engine }) => engine);
    this.engines.expect(id, engines);
  }

  #countOnce(what, key) {
    if (!this.#counted.has(key)) this.count(what);
    this.#counted.add(key);
  }

  #launch(agent, number) {
    const rank = new Rank(this, agent, number);
    this.#ranks.push(rank);
    void rank.run();
  }

  async #rest() {
    await this.events.run(() => this.failure || this.events.now > ENDLESS_MS);
    if (this.events.now > ENDLESS_MS) this.fail("hang: the agents never came to rest");
  }
}

function describe(body) {
  function brief(key, value) {
    if (this[key] instanceof Uint8Array) return fromBitmap(this[key], 8 * this[key].length);
    if (key === "engines") return value.map(({ name }) => name);
    return key === "table" ? value.id : value;
  }
  return `${body.$case} ${JSON.stringify(body[body.$case], brief)}`;
}
