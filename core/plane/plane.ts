// An agent's data plane, as the rest of the agent sees it: it hands each event to the link, group or copy that it is about.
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

/** Some of the plane's events, less the first argument, which says whose they are. */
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
  /** By the id of its link, which it outlasts. */
  readonly lanes = new Map<number, LaneListener>();
  readonly groups = new Map<number, GroupListener>();
  readonly runs = new Map<number, RunListener>();
  /**
   * Half of the budget is the native side's, which never waits for it. These are the rest. Whoever holds one of them
   * waits only for a later one, here or at another engine, so no circle of waiting can form.
   */
  readonly shares: Record<"ordered" | "local", Share> & Record<"inbound" | "outbound", PeerShares>;
  /** For calls that only look. Use `driven` for the others. */
  readonly native: NativePlane;
  private readonly watch: Watch;
  private lastHandle = 0;
  private sockets = 0;
  private due = false;

  constructor(
    stagingBytes: number,
    readonly threads: number,
    /** Of its rdma links. */
    readonly trafficClass = DEFAULT_TRAFFIC_CLASS,
    /** After this long without a word, a link closes. */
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

  /** What is asked of it is done once the JavaScript that is running has finished. */
  get driven(): NativePlane {
    if (!this.due) queueMicrotask(this.drive);
    this.due = true;
    return this.native;
  }

  /** For a group or a run. */
  newHandle(): number {
    return ++this.lastHandle;
  }

  /** As with Node's own sockets, the process lives while there is one. */
  countSockets(change: number): void {
    this.watch.keepAlive((this.sockets += change) > 0);
  }

  private readonly drive = (): void => {
    this.native.drive();
    this.due = false;
  };
}
