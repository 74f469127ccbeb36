// The barrier that ends the collective creation of a segment. It takes no sequence number, so a rank can time out and
// wait again later. The group's first engine counts the arrivals.
import { ErrorCode, type Failure } from "../../../common/api.js";
import { nameRanks } from "../../../common/errors.js";
import type { Arrival } from "../../../common/agents/internal.js";
import { MAX_SEGMENTS } from "../../../common/limits.js";

export const COUNTING_ENGINE = 0;

/** Stops a rank that never waits from filling the heap. Ranks that wait for each other stay far below this. */
const MAX_OPEN_CREATIONS = 16 * MAX_SEGMENTS;

export const keyOf = ({ segment, round }: Arrival): string => `${segment}:${round}`;

interface Creation {
  readonly first: Arrival;
  readonly arrived: Set<number>;
  /** The ranks that have not been sent the outcome yet. */
  readonly unanswered: number[];
  error?: Failure | undefined;
}

export class Creations {
  private readonly open = new Map<string, Creation>();

  constructor(
    private readonly size: number,
    private readonly departed: ReadonlySet<number>,
    private readonly tell: (outcome: Arrival) => void,
  ) {}

  onArrival(arrival: Arrival): void {
    const key = keyOf(arrival);
    if (this.open.size >= MAX_OPEN_CREATIONS && !this.open.has(key)) {
      const message = `${MAX_OPEN_CREATIONS} segments have been created by only some ranks; every rank must create each`;
      return this.tell({ ...arrival, error: { code: ErrorCode.RESOURCE_EXHAUSTED, message, ranks: [arrival.rank] } });
    }
    const creation = this.open.get(key) ?? { first: arrival, arrived: new Set(), unanswered: [] };
    this.open.set(key, creation);
    creation.arrived.add(arrival.rank);
    creation.unanswered.push(arrival.rank);
    creation.error ??= arrival.error;
    this.review(creation);
  }

  onDeparture(): void {
    for (const creation of this.open.values()) this.review(creation);
  }

  private review(creation: Creation): void {
    const { first, arrived, unanswered } = creation;
    const ranks = [...this.departed].filter((rank) => !arrived.has(rank));
    if (ranks.length > 0) {
      const message = `${nameRanks(ranks)} left the group without creating segment ${first.segment}`;
      creation.error ??= { code: ErrorCode.PEER_LOST, message, ranks };
    }
    const complete = arrived.size + ranks.length === this.size;
    if (complete) this.open.delete(keyOf(first));
    if (complete || creation.error)
      for (const rank of unanswered.splice(0)) this.tell({ ...first, rank, error: creation.error });
  }
}
