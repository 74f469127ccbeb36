// Messages between the engines of a group. The receiver names a buffer in a credit, the sender writes straight into
// it and then says so. So a link never carries bytes that have nowhere to go, and can always be read.
import type { Credit, Delivery, Span, Tuning } from "../../proto/internal.js";
import type { Link } from "../links/link.js";
import type { LocalSpan, Region } from "../memory/region.js";
import { SLOTS_PER_PASS } from "../schedules/schedule.js";
import type { Body } from "./peers.js";

/** Names a message: the n-th of a call, or of a matched send, between this engine and a peer. */
export type Label = Delivery;

/** The other engines, as one stripe reaches them. */
export interface Route {
  readonly count: number;
  readonly tuning: Tuning;
  /** Told of each message before it moves. */
  use?(engine: number, label: Label): void;
  peer(engine: number): { readonly link: Link | undefined; whenSettled(then: (link: Link | undefined) => void): void };
  send(engine: number, body: Body): void;
}

const keyOf = (engine: number, { flow, matched, message }: Label): string =>
  `${engine}${matched ? "m" : "c"}${flow}:${message}`;

export class Transfers {
  /** Credits that came before their send, and sends that came before their credit. */
  private readonly credits = new Map<string, Span>();
  private readonly sends = new Map<string, { engine: number; write: (span: Span) => void }>();
  private readonly receives = new Map<string, { engine: number; done: () => void }>();
  /** The staging buffers that credits have named. */
  private readonly lent = new WeakSet<Region>();

  /** A credit names a slot, and each peer has one set for collectives and one for receives. */
  private readonly mostCredits: number;

  constructor(
    private readonly peers: Route,
    /** Must end the group. */
    private readonly failed: (error: unknown) => void,
  ) {
    this.mostCredits = peers.count * 2 * peers.tuning.window * SLOTS_PER_PASS;
  }

  send(engine: number, label: Label, from: LocalSpan, done: () => void): void {
    this.peers.use?.(engine, label);
    const write = (span: Span): void => {
      if (from.region.released) return;
      if (span.length !== from.length) throw new Error(`a credit of ${span.length} bytes for ${from.length}`);
      this.peers.peer(engine).link?.write(from, span, () => done());
      this.peers.send(engine, { $case: "delivery", delivery: label });
    };
    const key = keyOf(engine, label);
    const credit = this.credits.get(key);
    if (!credit) return void this.sends.set(key, { engine, write });
    this.credits.delete(key);
    write(credit);
  }

  receive(engine: number, label: Label, into: LocalSpan, done: () => void): void {
    const key = keyOf(engine, label);
    this.peers.use?.(engine, label);
    this.receives.set(key, { engine, done });
    this.peers.peer(engine).whenSettled((link) => {
      if (!link || into.region.released) return;
      this.lent.add(into.region);
      try {
        this.peers.send(engine, { $case: "credit", credit: { ...label, span: link.grant(into) } });
      } catch (unpinned) {
        this.failed(unpinned);
      }
    });
  }

  onCredit(engine: number, credit: Credit): void {
    const key = keyOf(engine, credit);
    const waiting = this.sends.get(key);
    if (!credit.span || this.credits.size >= this.mostCredits) throw new Error("a credit came for no buffer");
    if (!waiting) return void this.credits.set(key, credit.span);
    this.sends.delete(key);
    waiting.write(credit.span);
  }

  onDelivery(engine: number, delivery: Delivery): void {
    const key = keyOf(engine, delivery);
    const waiting = this.receives.get(key);
    this.receives.delete(key);
    waiting?.done();
  }

  /** Takes back the buffers granted on an idle link, unless that engine may hold a credit. */
  withdrawFrom(engine: number, link: Link): void {
    if ([...this.receives.values()].some((receive) => receive.engine === engine)) return;
    for (const region of link.grants) if (this.lent.has(region)) link.revoke(region);
  }

  /** In words, for the flight recorder. */
  awaited(describe: (engine: number) => string): string[] {
    return [
      ...[...this.receives.values()].map(({ engine }) => `data from ${describe(engine)}`),
      ...[...this.sends.values()].map(({ engine }) => `credit from ${describe(engine)}`),
    ];
  }
}
