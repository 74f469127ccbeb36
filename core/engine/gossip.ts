// Tells a group's other engines about ranks that have left or been lost. Each engine forwards what is new to it.
// Thousands of ranks leave when a job ends, so the updates of one event-loop turn are sent as one batch.
import type { Departure, End } from "../../common/agents/internal.js";
import type { GroupPeers } from "./peers.js";

export class Gossip {
  /** Departed ranks, keyed by the first call that they never started. */
  private readonly departures = new Map<number, number[]>();
  private losses: End | undefined;
  private due: NodeJS.Immediate | undefined;

  constructor(private readonly peers: GroupPeers) {}

  departure({ ranks, fromSequence }: Departure): void {
    if (!this.departures.get(fromSequence)?.push(...ranks)) this.departures.set(fromSequence, [...ranks]);
    this.due ??= setImmediate(() => this.flush());
  }

  /** Reports more lost ranks after the group's end has been announced. */
  furtherLoss(end: End): void {
    const error = end.error!;
    if (this.losses) this.losses.error!.ranks.push(...error.ranks);
    else this.losses = { ...end, error: { ...error, ranks: [...error.ranks] } };
    this.due ??= setImmediate(() => this.flush());
  }

  /** Announces the group's end at once, after any batched updates. */
  end(end: End): void {
    this.flush();
    this.peers.sendToKnown({ $case: "end", end });
  }

  flush(): void {
    clearImmediate(this.due);
    for (const [fromSequence, ranks] of this.departures) {
      this.peers.sendToKnown({ $case: "departure", departure: { ranks, fromSequence } });
    }
    if (this.losses) this.peers.sendToKnown({ $case: "end", end: this.losses });
    this.departures.clear();
    this.due = this.losses = undefined;
  }
}
