import { OfframpError, invalid } from "../../../common/errors.js";
import { MAX_LEASE_SECONDS, MAX_TEXT_LENGTH } from "../../../common/limits.js";
import type { Caller, SessionServices } from "../session.js";
import { Lease } from "./lease.js";
import { UNFENCED } from "./leased-call.js";

interface RankName {
  readonly group: string;
  readonly job: string;
  readonly rank: number;
}

const keyOf = ({ user }: Caller, { group, job, rank }: RankName): string => JSON.stringify([user, job, group, rank]);

/** An agent's leases. Each counts as one of its user's sessions. */
export class Leases {
  private readonly all = new Map<string, Lease>();
  /** Leases that have ended, but whose memory a DPU may still be using. A repeated Leave waits for them too. */
  private readonly ending = new Map<string, Lease>();

  constructor(private readonly services: SessionServices) {}

  /** Finds or makes the rank's lease, and enters it. */
  enter(caller: Caller, { group, job, rank, leaseSeconds }: RankName & { leaseSeconds: number }): Lease {
    if (Math.max(group.length, job.length) > MAX_TEXT_LENGTH) {
      throw invalid(`a group's name and job may each have ${MAX_TEXT_LENGTH} characters at most`);
    }
    if (leaseSeconds > MAX_LEASE_SECONDS)
      throw invalid(`the lease is ${leaseSeconds} s, and may be ${MAX_LEASE_SECONDS} at most`);
    const name = { group, job, rank };
    const key = keyOf(caller, name);
    const lease = this.all.get(key) ?? new Lease(caller, name, this.services, (left) => this.retire(key, left));
    this.all.set(key, lease);
    if (leaseSeconds) lease.seconds = leaseSeconds;
    lease.enter();
    return lease;
  }

  async leave(caller: Caller, name: RankName): Promise<void> {
    const key = keyOf(caller, name);
    const leases = [this.ending.get(key), this.all.get(key)].filter((lease) => lease !== undefined);
    await Promise.all(leases.map((lease) => lease.end("it left")));
    if (leases.some(({ unfenced }) => unfenced)) {
      throw new OfframpError("PEER_LOST", `the rank has left, but ${UNFENCED}`, { ranks: [name.rank] });
    }
  }

  private retire(key: string, left: Promise<void>): void {
    const lease = this.all.get(key)!;
    this.all.delete(key);
    this.ending.set(key, lease);
    void left.then(() => this.ending.get(key) === lease && this.ending.delete(key));
  }
}
