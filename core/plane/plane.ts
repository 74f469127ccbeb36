// Wraps the agent's C++ data plane (core/native/plane), and routes each of its events to a link, lane, group or copy.
import { DEFAULT_SILENCE_SECONDS } from "../../common/grpc/heartbeat.js";
import { DEFAULT_TRAFFIC_CLASS } from "../../common/limits.js";
import { kernelTable } from "../native/kernels.js";
import { CAUSES, planeAddon, type NativeFault, type NativePlane, type PlaneEvents } from "../native/plane.js";
import { READABLE, system, type Watch } from "../native/system.js";
import { PeerShares, Share } from "./share.js";

export interface Fault extends Omit<NativeFault, "cause"> {
  readonly cause: (typeof CAUSES)[number];
}

export const faultOf = (fault: NativeFault): Fault => ({ ...fault, cause: CAUSES[fault.cause]! });

/** A subset of the plane's events, without the first argument, which identifies the listener. */
type Listener<Names extends keyof PlaneEvents> = {
  [Name in Names]: PlaneEvents[Name] extends (id: number, ...rest: infer Rest) => infer Result
    ? (...rest: Rest) => Result
    : never;
};

const LINK_EVENTS = ["linkOpened", "linkFrame", "linkClosed", "secondaryNeeded", "secondaryClosed"] as const;
const LANE_EVENTS = ["checkCall", "callCancelled"] as const;
const RUN_EVENTS = ["runFailed", "runFenced", "runReleased"] as const;
const GROUP_EVENTS = [
  ...["peerNeeded", "programNeeded", "reserveNeeded", "reserveReleased", "callMismatched", "callStopped"],
  ...["callOverdue", "groupFailed", "groupIdle", "groupClosed"],
] as const;

export type LinkListener = Listener<(typeof LINK_EVENTS)[number]>;
export type LaneListener = Listener<(typeof LANE_EVENTS)[number]>;
export type RunListener = Listener<(typeof RUN_EVENTS)[number]>;
export type GroupListener = Listener<(typeof GROUP_EVENTS)[number]>;

function dispatch<Name extends keyof PlaneEvents>(
  names: readonly Name[],
  listeners: ReadonlyMap<number, Listener<Name>>,
): Pick<PlaneEvents, Name> {
  type Loose = Record<Name, (...rest: unknown[]) => unknown> | undefined;
  const forward =
    (name: Name) =>
    (id: number, ...rest: unknown[]) =>
      (listeners.get(id) as Loose)?.[name](...rest);
  return Object.fromEntries(names.map((name) => [name, forward(name)])) as unknown as Pick<PlaneEvents, Name>;
}

export class Plane {
  readonly links = new Map<number, LinkListener>();
  /** By link id. A lane's entry outlives its link. */
  readonly lanes = new Map<number, LaneListener>();
  readonly groups = new Map<number, GroupListener>();
  readonly runs = new Map<number, RunListener>();
  /**
   * The staging budget is split so that waiting for it cannot deadlock. Half is for collectives, and the data plane
   * never waits for that half. Each of these gets an eighth:
   *
   * - `ordered`: collectives that got no reserve at some engine; see core/engine/reserves.ts.
   * - `inbound`: the receiving halves of sends and one-sided calls. They take their slots before they ask for bytes.
   * - `outbound`: the sending halves. Each has a receiver that is ready.
   * - `local`: copies within this engine, and the pool's. They wait for no other engine.
   */
  readonly shares: Record<"ordered" | "local", Share> & Record<"inbound" | "outbound", PeerShares>;
  /** Use this for queries. Use `driven` for calls that start work. */
  readonly native: NativePlane;
  private readonly watch: Watch;
  private lastHandle = 0;
  private sockets = 0;
  private due = false;

  constructor(
    stagingBytes: number,
    readonly threads: number,
    /** The traffic class of rdma links. */
    readonly trafficClass = DEFAULT_TRAFFIC_CLASS,
    /** A link closes after this much silence. */
    readonly silenceSeconds = DEFAULT_SILENCE_SECONDS,
  ) {
    const bytes = stagingBytes / 8;
    const [inbound, outbound] = [new PeerShares(bytes), new PeerShares(bytes)];
    this.shares = { ordered: new Share(bytes), inbound, outbound, local: new Share(bytes) };
    const events = {
      ...dispatch(LINK_EVENTS, this.links),
      ...dispatch(LANE_EVENTS, this.lanes),
      ...dispatch(GROUP_EVENTS, this.groups),
      ...dispatch(RUN_EVENTS, this.runs),
    };
    this.native = new (planeAddon().Plane)(
      events,
      kernelTable,
      system().mappings,
      stagingBytes,
      threads,
      silenceSeconds,
    );
    this.watch = new (system().Watch)(system().duplicate(this.native.descriptor()), this.drive);
    this.native.driveFrom(this.watch.share());
    this.watch.want(READABLE);
    this.watch.keepAlive(false);
  }

  /** The same as `native`, but also schedules the plane to run once the current JavaScript has finished. */
  get driven(): NativePlane {
    if (!this.due) queueMicrotask(this.drive);
    this.due = true;
    return this.native;
  }

  /** Returns a new id for a group or a copy. */
  newHandle(): number {
    return ++this.lastHandle;
  }

  /** Keeps the process alive while any link has a socket, as Node's own sockets do. */
  countSockets(change: number): void {
    this.watch.keepAlive((this.sockets += change) > 0);
  }

  private readonly drive = (): void => {
    this.native.drive();
    this.due = false;
  };
}
