// Runs one pass over its slots, by the rules in schedules/schedule.ts.
import { OfframpError } from "../../proto/errors.js";
import type { Signature } from "../../proto/internal.js";
import type { LocalSpan, Region } from "../memory/region.js";
import { SLOTS_PER_PASS, type Copy, type Pass, type Step, type Transfer } from "../schedules/schedule.js";
import { compute } from "./compute.js";
import type { Source, Target } from "./rank-call.js";
import type { Transfers } from "./transfers.js";

/** The staging buffers of one pass. */
export class Slots {
  readonly views: Uint8Array[];

  constructor(
    private readonly region: Region,
    private readonly offset: number,
    private readonly slotBytes: number,
  ) {
    this.views = Array.from({ length: SLOTS_PER_PASS }, (_, slot) => region.view(offset + slot * slotBytes, slotBytes));
  }

  span(slot: number, at: number, length: number): LocalSpan {
    return { region: this.region, offset: this.offset + slot * this.slotBytes + at, length };
  }
}

/** What the passes of one call share. */
export interface PassContext {
  readonly flow: number;
  readonly matched: boolean;
  readonly signature: Signature;
  readonly sources: ReadonlyMap<number, Source>;
  readonly targets: ReadonlyMap<number, Target>;
  /** Once set, no further step is issued. */
  readonly stopped: boolean;
}

export interface PassHandler {
  finished(): void;
  failed(error: unknown): void;
}

export class PassRun {
  private next = 0;
  private advancing = false;
  /** Unfinished steps: all of them, the loads, and those that read and write each slot. */
  private unfinished = 0;
  private loads = 0;
  private readonly readers = new Array<number>(SLOTS_PER_PASS).fill(0);
  private readonly writers = new Array<number>(SLOTS_PER_PASS).fill(0);

  constructor(
    private readonly steps: Pass,
    /** By step: the number of each send and receive among the call's messages with that peer. */
    private readonly messages: readonly number[],
    private readonly slots: Slots,
    private readonly context: PassContext,
    private readonly transfers: Transfers,
    private readonly handler: PassHandler,
  ) {}

  /** Issues steps until one is held back. */
  advance(): void {
    if (this.advancing) return;
    this.advancing = true;
    try {
      while (!this.context.stopped && this.next < this.steps.length && !this.isHeld(this.steps[this.next]!)) {
        this.issue(this.next++);
      }
    } catch (error) {
      return this.handler.failed(error);
    }
    this.advancing = false;
    if (!this.context.stopped && this.next === this.steps.length && this.unfinished === 0) this.handler.finished();
  }

  private isHeld(step: Step): boolean {
    const beingWritten = this.writers[step.slot]! > 0;
    const inUse = beingWritten || this.readers[step.slot]! > 0;
    switch (step.kind) {
      case "send":
        return beingWritten;
      case "store":
        return beingWritten || this.loads > 0;
      case "load":
        return step.at === 0 && inUse;
      case "fold":
      case "duplicate":
        return inUse || this.writers[step.from]! > 0;
      default:
        return inUse;
    }
  }

  private issue(index: number): void {
    const step = this.steps[index]!;
    const { flow, matched, signature, sources, targets } = this.context;
    switch (step.kind) {
      case "load":
        return sources
          .get(step.rank)!
          .load(this.slots.span(step.slot, step.at, step.bytes), step.offset, this.begin(step));
      case "store":
        return targets
          .get(step.rank)!
          .store(this.slots.span(step.slot, step.at, step.bytes), step.offset, this.begin(step));
      case "send":
      case "receive": {
        const label = { flow, matched, message: this.messages[index]! };
        return this.transfers[step.kind](step.peer, label, this.slots.span(step.slot, 0, step.bytes), this.begin(step));
      }
      default:
        return compute(step, this.slots.views, signature);
    }
  }

  /** Counts a step as unfinished, and returns what finishes it. */
  private begin(step: Copy | Transfer): (ok?: boolean) => void {
    const users = step.kind === "load" || step.kind === "receive" ? this.writers : this.readers;
    const count = (change: number): void => {
      users[step.slot]! += change;
      this.unfinished += change;
      if (step.kind === "load") this.loads += change;
    };
    count(1);
    return (ok = true) => {
      if (this.context.stopped) return;
      if (!ok) return this.handler.failed(unreachable((step as Copy).rank));
      count(-1);
      this.advance();
    };
  }
}

export const unreachable = (rank: number): OfframpError =>
  new OfframpError("PEER_LOST", `the engine of rank ${rank} cannot reach its memory`, { ranks: [rank] });
