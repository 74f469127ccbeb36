// Checks the guarantees of docs/users/errors.md against what ranks ask and are told. It reads no agent's state. From
// the wire it takes only the members of each group id, and which proposals were decided. A schedule fails with:
//
// - disagreement: one join or shrink gives two groups, or ranks get different tables.
// - minority: a group goes on without a quorum.
// - wrongly left out: a living rank is left out, though its agent was not silent for about the silence limit.
// - needless failure, needless end: a request fails, or a new group ends, and no fault explains it.
// - early group: a rank gets a group that has not ended, and that some engine lacks.
// - unheard end: a rank goes on using a group that has lost a member.
// - hang: a request is never answered, or a shrink takes much longer than three silence limits after the last fault.
// - leak, cost (in world.js): an agent keeps some state at the end, or sends one table more than 32 times.
import { History } from "./history.js";
import { SILENCE_MS } from "./plan.js";

/** More than half, or half with the lowest. Both are ascending. */
const isMajority = (some, all) =>
  2 * some.length > all.length || (2 * some.length === all.length && some[0] === all[0]);

export class Oracle {
  /** By id. A group's `members` have each member's `rank` and `engine`. */
  #groups = new Map();
  #pending = new Set();
  /** Of each rank: the ids that its joins gave, when one last failed, and when it exited. */
  #records = new Map();
  /** The id that the ranks' Nth join gave. */
  #rounds = [];
  #joinFailed = false;
  #lastExit = -Infinity;
  #checkedTables = new WeakSet();

  constructor(world) {
    this.world = world;
    this.history = new History(world.events, world.plan);
  }

  get #now() {
    return this.world.events.now;
  }

  /** This and the next return the new group's members, or nothing if it is known already. */
  tableSent({ id, agents, locations, locationIndexes }) {
    if (this.#groups.has(id)) return undefined;
    const memberOf = (index, number) => {
      const engine = this.world.engines.all.get(agents[locations[index].engine].bootId);
      return { engine, rank: engine.home.ranks.findLast((rank) => rank.number === number) };
    };
    return this.#add(id, locationIndexes.map(memberOf));
  }

  proposalSent(parentId, { id, ranks: bitmap }) {
    if (this.#groups.has(id)) return undefined;
    const parent = this.#groups.get(parentId);
    const kept = parent.members.filter((_, rank) => (bitmap[rank >> 3] >> (rank % 8)) & 1);
    return this.#add(id, kept, parent);
  }

  decisionSent({ id }) {
    const group = this.#groups.get(id);
    const [first] = group.parent.decided.add(group);
    if (first !== group && !this.world.plan.allowMinority)
      this.world.fail(`disagreement: both ${first.id} and ${id} were decided for ${group.parent.id}`);
  }

  asked(request) {
    const { rank, parent } = request;
    this.world.trace?.(
      `${rank.name} asks to ${parent ? `shrink ${parent.table.id}` : "join"}, ${request.timeoutMs} ms`,
    );
    request.at = this.#now;
    this.#pending.add(request);
    if (!parent) return request;
    const group = (request.group = this.#groups.get(parent.table.id));
    group.firstAsked = Math.min(group.firstAsked, this.#now);
    group.lastAsked = this.#now;
    return request;
  }

  answered(request, { member, error }) {
    const { rank, group } = request;
    this.world.trace?.(`${rank.name} gets ${member ? `${member.table.id} as ${member.rank}` : error.message}`);
    this.#pending.delete(request);
    this.world.count(`${group ? "shrink" : "join"} answered: ${member ? "a group" : describe(error)}`);
    if (member) this.#checkGiven(request, member);
    else if (group) this.#checkShrinkFailure(request, error);
    else this.#checkJoinFailure(request, error);
    if (group) this.#checkTime(request);
  }

  exited(rank) {
    this.world.trace?.(`${rank.name} exits`);
    this.#recordOf(rank).exitedAt = this.#lastExit = this.#now;
  }

  /** Returns the ranks whose calls now fail. */
  left(rank, { table }) {
    const { leavers, members } = this.#groups.get(table.id);
    return leavers.add(rank).size === 1 ? members.map((member) => member.rank) : [];
  }

  hasLeaver({ table }) {
    return this.#groups.get(table.id).leavers.size > 0;
  }

  heardEnd(rank, { table, error }) {
    const group = this.#groups.get(table.id);
    if (group.endExplained || group.firstAsked < Infinity) return;
    const since = this.#startOf(group.parent);
    group.endExplained = group.members.some(
      (member) => this.#isGone(group, member) || this.history.silent(member.rank.agent.node, since),
    );
    if (!group.endExplained) this.world.fail(`needless end: ${table.id} lost nobody, and ended: ${error.message}`);
  }

  /** For when nothing more will happen. */
  checkAtRest(ranks) {
    const { world } = this;
    for (const { rank } of this.#pending) if (rank.agent.alive) world.fail(`hang: ${rank.name} was never answered`);
    const inUse = new Set(ranks.flatMap(({ running, member }) => (running && member ? member.table.id : [])));
    for (const id of inUse) {
      const group = this.#groups.get(id);
      const gone = group.members.find((member) => this.#isGone(group, member));
      if (gone) world.fail(`unheard end: ${id} has lost ${gone.rank.name}, and is still in use`);
    }
  }

  #add(id, members, parent) {
    const group = { id, members, parent, at: this.#now, firstAsked: Infinity, lastAsked: 0 };
    const places = new Map(members.map(({ rank }, place) => [rank, place]));
    this.#groups.set(id, {
      ...group,
      places,
      given: new Map(),
      leavers: new Set(),
      decided: new Set(),
      inquorate: new Set(),
    });
    return members;
  }

  #recordOf(rank) {
    if (!this.#records.has(rank)) this.#records.set(rank, { joins: 0, failedAt: -Infinity, exitedAt: Infinity });
    return this.#records.get(rank);
  }

  /** From when a stall may bear on the group's shrink. */
  #startOf(group) {
    return group ? group.firstAsked : 0;
  }

  /** It exited, left, lost its engine, failed to join, or is in a group beside this one. */
  #hasDeparted(group, { rank, engine }) {
    const failed = !group.parent && !group.given.has(rank) && this.#recordOf(rank).failedAt > -Infinity;
    const elsewhere = (other) => other !== group && other.places.has(rank) && !group.given.has(rank);
    if (this.world.plan.allowMinority && [...(group.parent?.decided ?? [])].some(elsewhere)) return true;
    return rank.exited || group.leavers.has(rank) || failed || (!engine.alive && engine.diedBeforeHome);
  }

  #isGone(group, member) {
    return !member.rank.agent.alive || this.#hasDeparted(group, member);
  }

  #checkGiven({ rank, group: parent }, member) {
    const { world } = this;
    const { id } = member.table;
    const group = this.#groups.get(id);
    if (group.parent !== parent || group.places.get(rank) !== member.rank || group.given.has(rank))
      return world.fail(`disagreement: ${rank.name} is not rank ${member.rank} of ${id}`);
    group.given.set(rank, this.#now);
    this.#checkTable(group, member.table);
    this.#checkEngines(group);
    if (parent) return group.given.size === 1 && this.#checkSuccessor(parent, group);
    // After a failure, one rank's second join may be another's first.
    const round = this.#recordOf(rank).joins++;
    if (this.#joinFailed || !this.history.mild() || world.plan.reuse === "overlapping" || world.closing) return;
    if ((this.#rounds[round] ??= id) !== id) world.fail(`disagreement: one join gave ${id} and ${this.#rounds[round]}`);
  }

  #checkTable({ id, members }, table) {
    if (this.#checkedTables.has(table)) return;
    this.#checkedTables.add(table);
    const fits = ({ rank, engine }, place) => {
      const member = table.locations[table.locationIndexes[place]];
      const [home, runner] = [table.agents[member.home], table.agents[member.engine]];
      return home.bootId === rank.agent.identity.bootId && runner.bootId === engine.identity.bootId;
    };
    if (table.locationIndexes.length !== members.length || !members.every(fits))
      this.world.fail(`disagreement: the tables of ${id} differ`);
  }

  #checkEngines(group) {
    const { ended, engines } = this.world.engines.groups.get(group.id);
    // An engine keeps a group until it has ended, so once is enough.
    if (ended || group.given.size > 1) return;
    const lacking = engines.find(({ groups }) => !groups.has(group.id));
    if (lacking) this.world.fail(`early group: ${group.id} was given out before ${lacking.identity.name} had it`);
  }

  #checkSuccessor(parent, group) {
    const { world, history } = this;
    world.count(parent.parent ? "groups shrunk again" : "groups shrunk");
    if (world.engines.groups.get(group.id).ended) world.count("groups that had ended when given");
    if (parent.successor && !world.plan.allowMinority)
      return world.fail(`disagreement: ${parent.id} became both ${parent.successor.id} and ${group.id}`);
    if (parent.successor) world.count("groups beside another, with allowMinority");
    parent.successor = group;
    for (const member of parent.members) {
      const { rank } = member;
      if (group.places.has(rank) || this.#isGone(parent, member)) continue;
      if (world.plan.allowMinority && [...parent.decided].some(({ places }) => places.has(rank))) continue;
      if (history.silent(rank.agent.node, this.#since(parent, rank))) world.count("living ranks left out, for silence");
      else world.fail(`wrongly left out: ${group.id} lacks ${rank.name}`);
    }
    // Only a rank's own agent can say that it has departed.
    const excused = (member) => this.#hasDeparted(parent, member) && member.rank.agent.diedAt >= parent.firstAsked;
    const voters = parent.members.filter((member) => group.places.has(member.rank) || !excused(member));
    if (!world.plan.allowMinority && !isMajority(group.members, voters))
      world.fail(`minority: ${group.id} has ${group.members.length} of ${voters.length} ranks`);
  }

  /** A rank that missed the making of a group may be missed by its shrink too. */
  #since(group, rank) {
    return !group.parent || group.given.get(rank) <= group.firstAsked
      ? group.firstAsked
      : this.#since(group.parent, rank);
  }

  #checkJoinFailure({ rank, signal }, error) {
    this.#recordOf(rank).failedAt = this.#now;
    this.#joinFailed = true;
    const explained = !this.world.closing && (signal.aborted || this.#lastExit >= 0 || !this.history.mild());
    if (!explained || error.code === "INTERNAL") this.world.fail(`needless failure: ${rank.name}: ${error.message}`);
  }

  #checkShrinkFailure(request, error) {
    if (this.#mayFail(request, error)) return;
    const kind = error.code === "TIMED_OUT" ? "hang" : "needless failure";
    this.world.fail(`${kind}: ${request.rank.name}: ${error.message}`);
  }

  #mayFail({ rank, group, signal, short, at, timeoutMs }, { code }) {
    const { world, history } = this;
    if (code === "CANCELLED") return signal.aborted;
    if (code === "TIMED_OUT") return short && this.#now >= at + timeoutMs;
    if (code !== "PEER_LOST") return false;
    if (!group.members[group.places.get(rank)].engine.alive) return true;
    const { node } = rank.agent;
    if ([...group.decided].some(({ places }) => !places.has(rank)))
      return history.silent(node, this.#since(group, rank));
    const since = history.silent(node, at - history.staleMs) ? group.firstAsked : at - history.staleMs;
    // The ranks of a large group fail together, and the answer is costly.
    const key = [history.sideOf(node), history.silent(node, since) && node.name, Math.floor(since / 100)].join();
    if (!group.inquorate.has(key) && !this.#hasQuorum(group, history.reliable(node, since, world.nodes)))
      group.inquorate.add(key);
    return group.inquorate.has(key);
  }

  #hasQuorum(group, reliable) {
    const { world, history } = this;
    const knows = (other) => group.given.has(other) || !history.silent(other.agent.node, this.#since(group, other));
    const heard = ({ rank: other }) => other.agent.alive && reliable.has(other.agent.node) && knows(other);
    const voters = group.members.filter((member) => !heard(member) || !this.#hasDeparted(group, member));
    return world.plan.allowMinority ? reliable.size > 0 : isMajority(voters.filter(heard), voters);
  }

  #checkTime({ rank, group, at }) {
    const { plan } = this.world;
    const waited = this.#now - Math.max(at, group.lastAsked, this.#lastExit, this.history.lastChange());
    // A silent leader is noticed, the next one takes over and notices it too, and an engine does.
    const boundMs = 3 * (SILENCE_MS + 2000) + 30 * plan.delayMs + 30 * plan.agents;
    this.world.most("ms from the last fault or request to an answer", Math.round(waited));
    if (waited > boundMs) this.world.fail(`hang: ${rank.name} waited ${Math.round(waited)} ms after the last fault`);
  }
}

function describe({ code, message }) {
  if (/went on/.test(message)) return "left behind";
  return /no quorum/.test(message) ? "no quorum" : code;
}
