// Tracks the groups and segments that a session is still creating. Requests that name one of them must wait.
import { asOfframpError, type OfframpError } from "../../common/errors.js";
import { groupOf, segmentsOf, type Request } from "./dependencies.js";

interface Work {
  /** The id of the request that creates the group or segment. */
  readonly id: number;
  readonly settled: Promise<void>;
}

export class PendingCreations {
  private readonly groups = new Map<number, Work>();
  private readonly segments = new Map<number, Work>();
  /** Why each group failed to form. The requests that waited for the group fail with the same error. */
  private readonly failures = new Map<number, OfframpError>();

  addGroup(group: number, id: number, work: Promise<unknown>, waitedFor: () => boolean): void {
    this.failures.delete(group);
    const noted = work.catch((error) => waitedFor() && this.failures.set(group, asOfframpError(error)));
    add(this.groups, group, id, noted);
  }

  addSegment(segment: number, id: number, work: Promise<unknown>): void {
    if (!this.segments.has(segment)) add(this.segments, segment, id, work);
  }

  /** Returns a promise for the first creation that the request must wait for, if any. It resolves on failure too. */
  awaitedBy(request: Request): Promise<void> | undefined {
    if (this.groups.size + this.segments.size === 0) return undefined;
    const segment = segmentsOf(request).find((id) => this.segments.has(id));
    return (this.groups.get(groupOf(request)!) ?? this.segments.get(segment!))?.settled;
  }

  /** The id of the request that is creating this group. */
  creatorOf(group: number | undefined): number | undefined {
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
