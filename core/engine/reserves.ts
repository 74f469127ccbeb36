// Finds staging for a collective when some engine had none to spare.
//
// A reserve is the staging that a call needs to finish: one pass for each stripe. Usually each engine gets one at once,
// before the agreement round. If any engine does not, all give theirs back, because two groups that each held a reserve
// while waiting for another engine's could deadlock. The engines then wait for their reserves one after another, in the
// order of their boot ids, by passing a ReserveToken along.
import type { GroupPeers } from "./peers.js";

interface Reservation {
  /** Set once this engine has agreed on the call. */
  bytes?: number;
  /** Set once every earlier engine has its reserve. */
  hasToken?: boolean;
  giveBack?: () => void;
  running?: boolean;
}

export class Reserves {
  /** By sequence number. */
  private readonly calls = new Map<number, Reservation>();
  private order: { previous: number | undefined; next: number | undefined } | undefined;
  private cutoff = Infinity;

  constructor(
    private readonly peers: GroupPeers,
    /** Returns whether the call has started. */
    private readonly proceed: (sequence: number) => boolean,
  ) {}

  need(sequence: number, bytes: number): void {
    if (sequence >= this.cutoff) return;
    this.reservationOf(sequence).bytes = bytes;
    if (this.neighbours.previous === undefined) this.takeOldest();
    else this.take(sequence);
  }

  onToken(engine: number, sequence: number): void {
    if (engine !== this.neighbours.previous) throw new RangeError("a frame held a reserve token out of order");
    if (sequence >= this.cutoff) return;
    this.reservationOf(sequence).hasToken = true;
    this.take(sequence);
  }

  release(sequence: number): void {
    const call = this.calls.get(sequence);
    this.calls.delete(sequence);
    call?.giveBack?.();
    if (this.neighbours.previous === undefined) this.takeOldest();
  }

  cutOff(from: number): void {
    this.cutoff = Math.min(this.cutoff, from);
    for (const [sequence, { running }] of this.calls) if (sequence >= from && !running) this.release(sequence);
  }

  /** Whether the call is still waiting for its reserve. */
  isWaiting(sequence: number): boolean {
    const call = this.calls.get(sequence);
    return call !== undefined && !call.running;
  }

  private get neighbours(): NonNullable<Reserves["order"]> {
    if (this.order) return this.order;
    const { bootIds, self } = this.peers;
    const engines = [...bootIds.keys()].sort((a, b) => (bootIds[a]! < bootIds[b]! ? -1 : 1));
    const position = engines.indexOf(self);
    return (this.order = { previous: engines[position - 1], next: engines[position + 1] });
  }

  private reservationOf(sequence: number): Reservation {
    if (!this.calls.has(sequence)) this.calls.set(sequence, {});
    return this.calls.get(sequence)!;
  }

  /** The first engine admits one call of a group at a time, so that groups share the staging fairly. */
  private takeOldest(): void {
    const [oldest] = this.calls;
    if (!oldest || oldest[0] >= this.cutoff) return;
    oldest[1].hasToken = true;
    this.take(oldest[0]);
  }

  private take(sequence: number): void {
    const call = this.calls.get(sequence)!;
    if (call.bytes === undefined || !call.hasToken || call.giveBack) return;
    call.giveBack = this.peers.plane.shares.ordered.take(call.bytes, (giveBack) => {
      call.giveBack = giveBack;
      if (!(call.running = this.proceed(sequence))) return this.release(sequence);
      const { next } = this.neighbours;
      if (next !== undefined) this.peers.send(next, { $case: "reserveToken", reserveToken: { sequence } });
    });
  }
}
