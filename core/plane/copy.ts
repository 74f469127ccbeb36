// Copies one buffer to another through staging. Sends, one-sided calls, the pool, probes and pings all use it.
import { messageOf } from "../../common/errors.js";
import type { Span } from "../../common/agents/internal.js";
import type { LocalSpan } from "../memory/region.js";
import type { CloseInfo, NativeBuffer, NativeFault } from "../native/plane.js";
import { compileCopy } from "../schedules/program.js";
import { PASSES_PER_STRIPE_BLOCK } from "../schedules/stripes.js";
import { faultOf, type Fault, type Plane, type RunListener } from "./plane.js";

/** Bytes that the other side of a link has granted. */
export interface RemoteSpan extends Span {
  readonly link: { readonly id: number; readonly closure: CloseInfo | undefined };
}

/** Bytes of an open file, as the destination of a copy only. Holding `region` stops them from being reused. */
export interface FileSpan extends LocalSpan {
  readonly file: number;
}

export type Bytes = Uint8Array | LocalSpan | FileSpan | RemoteSpan;

export const sliceOf = (bytes: Bytes, start: number, length: number): Bytes =>
  bytes instanceof Uint8Array
    ? bytes.subarray(start, start + length)
    : { ...bytes, offset: bytes.offset + start, length };

/** The remote end of a copy between two engines. Each engine runs its half with the same pace, key and flow. */
export interface Flow {
  /** The other engine's boot id. */
  readonly peer: string;
  /** The group's handle, and its key. */
  readonly owner: number;
  readonly key: number;
  readonly flow: number;
}

export interface Pace {
  readonly chunkBytes: number;
  readonly window: number;
  readonly stripes: number;
}

export interface CopyHandler {
  /** The copy has its staging, and is ready for the other end. */
  started?(): void;
  /** Called once, when nothing touches either buffer any more. That may be before `start` or `stop` returns. */
  done(fault?: Fault): void;
}

const isFlow = (end: Bytes | Flow): end is Flow => "peer" in end;
const faultWith = (cause: Fault["cause"], message: string): Fault => ({
  cause,
  message,
  buffer: -1,
  peer: "",
  link: 0,
});

function nativeOf(end: Bytes | Flow): NativeBuffer | undefined {
  if (isFlow(end)) return undefined;
  if (end instanceof Uint8Array) return end;
  const { offset, length } = end;
  if ("file" in end) return { file: end.file, offset, length };
  return "link" in end
    ? { link: end.link.id, region: end.region, offset, length }
    : { mapping: end.region.mapping, offset, length };
}

export class Copy implements RunListener {
  private readonly id: number;
  private readonly length: number;
  private readonly ends: Bytes[];
  private state: "waiting" | "running" | "over" = "waiting";
  private fault: Fault | undefined;
  private giveBack: (() => void) | undefined;

  /** The buffers must be equally long, and not empty. */
  constructor(
    private readonly plane: Plane,
    private readonly from: Bytes | Flow,
    private readonly to: Bytes | Flow,
    private readonly pace: Pace,
    private readonly handler: CopyHandler,
  ) {
    this.id = plane.newHandle();
    this.ends = [from, to].filter((end): end is Bytes => !isFlow(end));
    this.length = this.ends[0]!.length;
  }

  start(): void {
    const { plane, from, to, pace } = this;
    for (const end of this.localEnds()) end.region.hold();
    const stripes = Math.min(pace.stripes, Math.ceil(this.length / pace.chunkBytes / PASSES_PER_STRIPE_BLOCK));
    const { inbound, outbound, local } = plane.shares;
    const share = isFlow(from) ? inbound.of(from.peer) : isFlow(to) ? outbound.of(to.peer) : local;
    this.giveBack = share.take(stripes * pace.chunkBytes, (giveBack) => {
      this.giveBack = giveBack;
      this.run();
    });
  }

  stop(): void {
    this.fault ??= faultWith("stopped", "it was stopped");
    if (this.state === "running") this.plane.driven.stop(this.id);
    else if (this.state === "waiting") this.abandon(this.fault);
  }

  runFailed(fault: NativeFault): void {
    this.fault ??= faultOf(fault);
  }

  runFenced(stored?: Buffer): void {
    this.state = "over";
    if (stored && !this.fault) (this.to as Uint8Array).set(stored);
    for (const end of this.localEnds()) end.region.drop();
    this.handler.done(this.fault);
  }

  runReleased(): void {
    this.plane.runs.delete(this.id);
    this.giveBack!();
  }

  private localEnds(): LocalSpan[] {
    return this.ends.filter((end): end is LocalSpan => !(end instanceof Uint8Array || "link" in end));
  }

  private run(): void {
    const { plane, from, to, pace } = this;
    const [closed] = this.ends.flatMap((end) => ("link" in end && end.link.closure ? end.link : []));
    if (closed) return this.abandon({ ...faultWith("lost", closed.closure!.reason), link: closed.id });
    const far = [from, to].find(isFlow);
    const { owner = 0, key = 0, flow = 0 } = far ?? {};
    try {
      const words = compileCopy(
        { loads: far !== from, stores: far !== to },
        this.length,
        pace.chunkBytes,
        pace.stripes,
      );
      const [peers, window] = [far ? [far.peer] : [], pace.window];
      plane.driven.run(this.id, { words, peers, from: nativeOf(from), to: nativeOf(to), owner, key, flow, window });
    } catch (error) {
      return this.abandon(faultWith("fault", messageOf(error)));
    }
    this.state = "running";
    plane.runs.set(this.id, this);
    this.handler.started?.();
  }

  private abandon(fault: Fault): void {
    this.fault = fault;
    // Leave the staging queue before calling `done`. Otherwise the handler could free staging and start this copy.
    this.state = "over";
    this.runReleased();
    this.runFenced();
  }
}

/** For copies that belong to no group. */
const PLAIN_PACE = { chunkBytes: 256 * 1024, window: 4, stripes: 1 };

/** Resolves with the fault, if there was one. The link's silence limit bounds the wait. */
export const copy = (plane: Plane, from: Bytes, to: Bytes): Promise<Fault | undefined> =>
  new Promise((done) => new Copy(plane, from, to, PLAIN_PACE, { done }).start());
