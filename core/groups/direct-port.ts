// The host's side of the direct lanes to one DPU. It opens the lanes, and fetches their call totals for the metrics.
import { OfframpError } from "../../common/errors.js";
import type { CallTotal, LaneDigest, LaneRequest } from "../../common/agents/internal.js";
import { admissionMs } from "../links/admission.js";
import type { DataListener } from "../links/secondary-connections.js";
import type { Link } from "../links/link.js";
import { withTimeout } from "../links/measure.js";
import { system } from "../native/system.js";
import { Share } from "../plane/share.js";
import type { Totals } from "./recorder.js";

/** How long a status report waits for a DPU's answer. */
export const REPORT_MS = 1000;

/** A node's ranks all ask at once. Without a limit, their admissions would delay other groups' frames. */
const ADMISSIONS_AT_ONCE = 8;

let lastLane = 0;

export class DirectPort {
  private readonly opening = new Map<number, { resolve: () => void; reject: (error: OfframpError) => void }>();
  /**
   * The agent keeps each lane's socket only to shut it down. That tells a rank that its DPU has fallen silent, and
   * tells a DPU that a rank has exited even if a forked child still holds the socket.
   */
  private readonly sockets = new Map<number, number>();
  private readonly admissionSlots = new Share(ADMISSIONS_AT_ONCE);
  /** The request for totals that is in flight, if any. */
  private fetching: { done: Promise<void>; resolve: () => void } | undefined;

  constructor(
    private readonly link: Link,
    private readonly dataListener: DataListener,
    private readonly totals: Totals,
  ) {}

  async withAdmissionSlot<Result>(admit: () => Promise<Result>): Promise<Result> {
    const giveBack = await new Promise<() => void>((granted) => this.admissionSlots.take(1, granted));
    return await admit().finally(giveBack);
  }

  /** Resolves with the lane's number. */
  async open(terms: Omit<LaneRequest, "lane">): Promise<number> {
    const lane = (lastLane = (lastLane % 0xffff_ffff) + 1);
    const dialled = new Promise<void>((resolve, reject) => this.opening.set(lane, { resolve, reject }));
    this.link.send({ group: "", body: { $case: "laneRequest", laneRequest: { ...terms, lane } } });
    if (this.link.closure) this.closed(this.link.closure.reason);
    try {
      await withTimeout(admissionMs(this.link.plane.silenceSeconds), dialled);
      return lane;
    } finally {
      this.opening.delete(lane);
    }
  }

  /** Returns undefined once the lane has been shut down. */
  socketOf(lane: number): number | undefined {
    return this.sockets.get(lane);
  }

  hangUp(lane: number): void {
    const socket = this.sockets.get(lane);
    if (this.sockets.delete(lane)) system().hangUp(socket!);
  }

  /** Brings the totals up to date, unless the DPU is slow to answer. */
  async fetchTotals(): Promise<void> {
    if (!this.fetching) {
      let resolve!: () => void;
      const done = new Promise<void>((settle) => (resolve = settle));
      this.fetching = { done, resolve };
      this.link.send({ group: "", body: { $case: "callTotals", callTotals: { totals: [] } } });
    }
    await withTimeout(REPORT_MS, this.fetching.done).catch(() => {});
  }

  onTotals(totals: readonly CallTotal[]): void {
    for (const total of totals) this.totals.add(total);
    this.fetching?.resolve();
    this.fetching = undefined;
  }

  onDigest({ lane, digest, whyNot }: LaneDigest): void {
    if (whyNot) return this.opening.get(lane)?.reject(new OfframpError("UNAVAILABLE", whyNot));
    this.dataListener.admissions.expect(digest, (socket) => {
      const opening = this.link.closure ? undefined : this.opening.get(lane);
      if (!opening) return system().hangUp(socket);
      this.sockets.set(lane, socket);
      opening.resolve();
    });
    this.link.send({
      group: "",
      body: { $case: "laneOffer", laneOffer: { lane, dataPort: this.dataListener.dataPort } },
    });
  }

  closed(reason: string): void {
    for (const { reject } of this.opening.values()) reject(new OfframpError("UNAVAILABLE", reason));
    for (const lane of this.sockets.keys()) this.hangUp(lane);
  }
}
