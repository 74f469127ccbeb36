// The groups and segments that a session has asked for, and that are not there yet. Requests that name them wait.
import { asOfframpError, type OfframpError } from "../../common/errors.js";
import { groupOf, segmentsOf, type Request } from "./names.js";

interface Work {
  /** The request that makes it. */
  readonly id: number;
  readonly settled: Promise<void>;
}

export class Making {
  private readonly groups = new Map<number, Work>();
  private readonly segments = new Map<number, Work>();
  /** Of groups, for the requests that waited for them. */
  private readonly failures = new Map<number, OfframpError>();

  addGroup(group: number, id: number, work: Promise<unknown>, waitedFor: () => boolean): void {
    this.failures.delete(group);
    const noted = work.catch((error) => waitedFor() && this.failures.set(group, asOfframpError(error)));
    add(this.groups, group, id, noted);
  }

  addSegment(segment: number, id: number, work: Promise<unknown>): void {
    if (!this.segments.has(segment)) add(this.segments, segment, id, work);
  }

  /** Resolves when the first thing that the request lacks is there, or has failed. */
  awaitedBy(request: Request): Promise<void> | undefined {
    if (this.groups.size + this.segments.size === 0) return undefined;
    const segment = segmentsOf(request).find((id) => this.segments.has(id));
    return (this.groups.get(groupOf(request)!) ?? this.segments.get(segment!))?.settled;
  }

  /** The id of the request that is making this group. */
  makerOf(group: number | undefined): number | undefined {
    return this.groups.get(group!)?.id;
  }

  failureFor(request: Request): OfframpError | undefined {
    return this.failures.size > 0 ? this.failures.get(groupOf(request)!) : undefined;
  }

  forgetFailures(): void {
    this.failures.clear();
  }
}

function add(all: Map<number, Work>, key: number, id: number, work: Promise<unknown>): void {
  const remove = (): void => void all.delete(key);
  all.set(key, { id, settled: work.then(remove, remove) });
}
