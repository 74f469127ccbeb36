// Tells a group's other engines of ranks that have gone. When a job ends they go in thousands, and each engine passes
// on what it hears, so the news of one turn travels together.
import type { Departure, End } from "../../common/agents/internal.js";
import type { GroupPeers } from "./peers.js";

export class News {
  /** By the first call that they never started. */
  private readonly departures = new Map<number, number[]>();
  private losses: End | undefined;
  private due: NodeJS.Immediate | undefined;

  constructor(private readonly peers: GroupPeers) {}

  departure({ ranks, fromSequence }: Departure): void {
    if (!this.departures.get(fromSequence)?.push(...ranks)) this.departures.set(fromSequence, [...ranks]);
    this.due ??= setImmediate(() => this.flush());
  }

  /** For a group whose end has been told, so that only the ranks matter. */
  furtherLoss(end: End): void {
    const error = end.error!;
    if (this.losses) this.losses.error!.ranks.push(...error.ranks);
    else this.losses = { ...end, error: { ...error, ranks: [...error.ranks] } };
    this.due ??= setImmediate(() => this.flush());
  }

  /** At once, behind the rest. */
  end(end: End): void {
    this.flush();
    this.peers.spread({ $case: "end", end });
  }

  flush(): void {
    clearImmediate(this.due);
    for (const [fromSequence, ranks] of this.departures) {
      this.peers.spread({ $case: "departure", departure: { ranks, fromSequence } });
    }
    if (this.losses) this.peers.spread({ $case: "end", end: this.losses });
    this.departures.clear();
    this.due = this.losses = undefined;
  }
}
