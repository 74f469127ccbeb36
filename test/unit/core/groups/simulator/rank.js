// A rank's program, and its session at its agent. It joins, and shrinks each time that its group ends.
import { Placement } from "../../../../../dist/common/api.js";
import { cancellation, lossOf } from "../../../../../dist/common/calls/start-rules.js";

const TERMS = { user: "ada", pid: 1, job: "", name: "train", timeoutMs: 60_000, reproducible: false, compact: false };
const JOIN_TRIES = 3;
/** A partition that only the engines see ends every new group. */
const MAX_SHRINKS = 5;

export class Rank {
  exited = false;
  /** The membership that the program is using. */
  member;
  #members = new Set();
  #requests = new Set();
  #waiting;

  constructor(world, agent, number) {
    Object.assign(this, { world, agent, number, name: `rank ${number} at ${agent.name}` });
    agent.ranks.push(this);
  }

  get running() {
    return !this.exited && this.agent.alive;
  }

  async run() {
    const { plan, random } = this.world;
    await this.#think();
    if (plan.reuse) {
      const first = this.join(plan.size, plan.rendezvous).then(({ member }) => member && this.#leave(member));
      await (plan.reuse === "overlapping" ? Promise.race([first, this.world.firstJoin]) : first);
    }
    for (let tries = 0; !this.member; tries++) {
      if (tries === JOIN_TRIES) return this.exit();
      if (tries > 0) await this.#think();
      this.member = (await this.join(plan.size, plan.rendezvous)).member;
    }
    this.world.joined();
    for (let shrinks = 0; shrinks < MAX_SHRINKS; shrinks++) {
      await this.#callUntilFailure();
      await this.#think();
      const next = await this.#shrink(random.chance(plan.impatient) ? random.integer(1, 3) : 0);
      if (!next) break;
      this.#leave(this.member, true);
      this.member = next;
    }
    this.exit();
  }

  join(size, rendezvous) {
    const member = { rank: this.number, size, placement: Placement.ANY, rendezvous };
    const timeoutMs = this.world.plan.joinTimeoutMs;
    return this.#request({ timeoutMs }, (wait) => this.agent.groups.join(TERMS, member, wait));
  }

  /** Its calls fail once the group has ended, or a member has left. */
  wake() {
    const { member, world } = this;
    if (!this.#waiting || !(member.error || world.oracle.hasLeaver(member))) return;
    if (member.error) world.oracle.heardEnd(this, member);
    this.#waiting();
    this.#waiting = undefined;
  }

  cancel() {
    this.agent.read(0, () => this.#cancel());
  }

  /** Ends a sound group, as a call that times out does. */
  abort() {
    this.#waiting?.();
    this.#waiting = undefined;
  }

  /** `inOrder` is by leaving its groups first. */
  exit(inOrder = false) {
    if (!this.running) return;
    this.exited = true;
    this.world.oracle.exited(this);
    this.agent.read(0, () => {
      this.#cancel();
      for (const member of this.#members) {
        if (inOrder) this.#leave(member);
        else void member.leave(lossOf(member.rank, "its process exited"));
      }
    });
  }

  #callUntilFailure() {
    return new Promise((resolve) => {
      this.#waiting = resolve;
      this.wake();
    });
  }

  async #shrink(shortTries) {
    const { world, member: parent } = this;
    const { plan, random, oracle } = world;
    for (let tries = 0; ; tries++) {
      const short = tries < shortTries;
      const timeoutMs = short ? Math.ceil(random.scale(1, 20 * plan.delayMs + 500)) : plan.shrinkTimeoutMs;
      const settled = oracle.history.settled();
      const { member, error } = await this.#request({ timeoutMs, parent, short }, (wait) =>
        this.agent.groups.shrink(parent, plan.allowMinority, wait),
      );
      if (member) return member;
      const final = error.code === "PEER_LOST" && (settled || parent.lost || /went on/.test(error.message));
      if (random.chance(final ? 0.8 : plan.quitting)) return undefined;
      await this.#sleep(random.scale(0.1, 1000) + (error.code === "PEER_LOST" ? 1000 * tries : 0));
    }
  }

  /** Never resolves once the rank has gone. */
  #request(terms, ask) {
    const { agent, world } = this;
    return new Promise((resolve) => {
      agent.read(0, async () => {
        if (this.exited) return;
        const controller = new AbortController();
        const { signal } = controller;
        const request = world.oracle.asked({ ...terms, rank: this, signal });
        this.#requests.add(controller);
        const outcome = await ask({ timeoutMs: terms.timeoutMs, signal }).then(
          (member) => ({ member }),
          (error) => ({ error }),
        );
        this.#requests.delete(controller);
        if (!agent.alive) return;
        if (outcome.member) this.#members.add(outcome.member);
        world.oracle.answered(request, outcome);
        if (outcome.member && terms.parent) world.faults.aim("answer", agent.node);
        if (this.running) resolve(outcome);
      });
    });
  }

  #cancel() {
    for (const controller of this.#requests) controller.abort(cancellation(this.number));
  }

  #leave(member, shrunk = false) {
    this.agent.read(0, () => {
      this.#members.delete(member);
      void member.leave();
      if (!shrunk) for (const other of this.world.oracle.left(this, member)) other.wake();
    });
  }

  #think() {
    const { plan, random } = this.world;
    return this.#sleep(random.scale(0.001, plan.thinkMs));
  }

  #sleep(ms) {
    return new Promise((resolve) => this.world.events.after(ms, () => this.running && resolve()));
  }
}
