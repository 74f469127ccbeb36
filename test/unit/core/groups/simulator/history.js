// What has really gone wrong in a schedule, and when. The oracle asks it who may fairly be taken for lost.
import { HEARTBEAT_MS } from "../../../../../dist/common/grpc/heartbeat.js";
import { SILENCE_MS } from "./plan.js";

export class History {
  /** Freezes, partitions and resets: `from`, `to`, and the `nodes` that they touch. */
  #stalls = [];
  /** Whether anything has happened that is worse than a stall. */
  #disturbed = false;
  #lastChange = 0;

  constructor(events, { delayMs }) {
    this.events = events;
    /** What a new connection needs for its first answer, and a heartbeat's period: silence that is nobody's fault. */
    this.slackMs = 3 * delayMs + HEARTBEAT_MS;
    /** How long after a stall an agent may still act on it. */
    this.staleMs = SILENCE_MS + 2 * HEARTBEAT_MS + 2 * this.slackMs;
  }

  disturb() {
    this.#disturbed = true;
    this.#lastChange = Math.max(this.#lastChange, this.events.now);
  }

  froze(node, ms) {
    this.#add({ nodes: new Set([node]), freeze: true }, ms);
  }

  cut(cut, ms) {
    if (cut.loud) this.disturb();
    this.#add({ nodes: new Set([...cut.near, ...cut.far]), cut }, ms);
  }

  reset(...nodes) {
    this.disturb();
    this.#add({ nodes: new Set(nodes) }, 0);
  }

  /** When the faults last began or ended. It is in the future while a stall has yet to end. */
  lastChange() {
    return this.#lastChange;
  }

  settled() {
    return this.events.now > this.#lastChange + this.staleMs;
  }

  /** Whether there has been nothing but delays, and stalls below the limit. */
  mild() {
    return !this.#disturbed && !this.#stalls.some(({ nodes }) => [...nodes].some((node) => this.silent(node, 0)));
  }

  /** Whether the node has been cut off or frozen for about the limit, at some time from `since` on. */
  silent(node, since, stalls = this.#stalls) {
    const { now } = this.events;
    let [from, to] = [-Infinity, -Infinity];
    for (const stall of stalls) {
      if (!stall.nodes.has(node)) continue;
      // Stalls add up if no heartbeat need have passed between them.
      if (stall.from > to + this.slackMs) from = stall.from;
      to = Math.max(to, Math.min(stall.to, now));
      // A listener that thaws counts a tick before it reads.
      const thaws = this.#stalls.some((other) => other.freeze && !other.nodes.has(node) && other.to >= from);
      if (to >= since && to - from + this.slackMs + (thaws ? HEARTBEAT_MS : 0) >= SILENCE_MS) return true;
    }
    return false;
  }

  /** Equal for the nodes that no partition has ever parted. */
  sideOf(node) {
    return this.#stalls.map(({ cut }) => (cut ? Number(cut.near.has(node)) : "")).join("");
  }

  /** The nodes on `node`'s side that nobody there has had reason to take for lost, from `since` on. */
  reliable(node, since, nodes) {
    // A lasting partition into two sides leaves each side whole.
    const splits = this.#stalls.filter(
      ({ cut, to, nodes: own }) => cut && to === Infinity && own.size === nodes.length,
    );
    const rest = this.#stalls.filter((stall) => !splits.includes(stall));
    const beside = (other) => splits.every(({ cut }) => cut.near.has(other) === cut.near.has(node));
    // Where the network is not transitive, the leader may be the one that is cut off.
    const cuts = rest.filter(({ freeze }) => !freeze);
    if (nodes.some((other) => beside(other) && this.silent(other, since, cuts))) return new Set();
    return new Set(nodes.filter((other) => beside(other) && !this.silent(other, since, rest)));
  }

  #add(stall, ms) {
    const { now } = this.events;
    this.#stalls.push({ ...stall, from: now, to: now + ms });
    this.#lastChange = Math.max(this.#lastChange, ms < Infinity ? now + ms : now);
  }
}
