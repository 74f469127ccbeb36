// The data plane, as its addon presents it. The C++ is in plane/, and the binding in binding/.
// Methods only queue their work, and never call back: `drive` does the work, and reports the events.
import type { CallTotal } from "../../common/agents/internal.js";
import type { Extent } from "../../common/calls/shape.js";
import { loadAddon } from "./addons.js";

export interface CloseInfo {
  readonly reason: string;
  /** The other side can no longer reach our memory: it hung up, or the link gives it no direct access. */
  readonly fenced: boolean;
  /** Both sides are alive, but one could not pin the connection's queues. */
  readonly exhausted?: boolean;
  /** For a direct lane: the process closed it, as it does when it exits. */
  readonly hungUp?: boolean;
  /** For a direct lane: a bad address broke it, and `reason` is that fault's message. */
  readonly badAddress?: boolean;
}

/** As Failure::Cause in plane/transports/link.h. */
export const CAUSES = ["none", "stopped", "refused", "lost", "exhausted", "fault", "badAddress"] as const;

export interface NativeFault {
  readonly cause: number;
  readonly message: string;
  /** The buffer that could not be reached, or -1. Each rank has two: its input, then its output. */
  readonly buffer: number;
  /** The boot id of the engine that could not be reached, or empty. */
  readonly peer: string;
  /** The link to the memory that could not be reached, or 0. */
  readonly link: number;
}

/** A rank's call that TypeScript must answer. */
export interface Ticket {
  readonly rank: number;
  readonly ticket: number;
  /** The link that the call arrived on. */
  readonly link: number;
}

/** As in plane/direct/shape.h. */
export interface LaneState {
  readonly group: number;
  readonly admitted: boolean;
  readonly sequence: number;
  readonly next: number;
  readonly pending: number;
  readonly refusals: number;
  readonly ofUser: number;
}

/** As Shape in plane/direct/shape.h. */
export interface NativeShape {
  readonly refusal: Uint8Array;
  readonly args: Uint8Array;
  readonly summary: Uint8Array;
  readonly addressing: Uint8Array;
  readonly pointToPoint: boolean;
  readonly receives: boolean;
  readonly hasInto: boolean;
  readonly inPlace: boolean;
  readonly input: Extent;
  readonly output: Extent;
  readonly timeoutMs: number;
  readonly collective: number;
  readonly bytes: number;
}

/** As Lane::Record in plane/direct/lane.h. */
export interface NativeRecord {
  readonly summary: Uint8Array;
  readonly sequence: number;
  readonly refused: boolean;
  readonly ageMs: number;
  readonly elapsedMs: number;
  readonly error: Uint8Array;
}

/** The process at the other end of a direct lane. */
export interface LaneOptions {
  readonly pid: number;
  readonly user: string;
  readonly maxCalls: number;
}

/** `factory` comes from rdma.ts. */
export interface RdmaOptions {
  readonly factory: object;
  readonly trafficClass: number;
}

export interface EncodedArguments {
  readonly encoded: Uint8Array;
  readonly inPlace: boolean;
}

/** plane/events.h says when each is called. Only `checkCall` may throw, and that closes the lane. */
export interface PlaneEvents {
  linkOpened(link: number): void;
  linkFrame(link: number, frame: Buffer): void;
  linkClosed(link: number, closure: CloseInfo): void;
  secondaryNeeded(link: number, stripe: number): void;
  secondaryClosed(link: number, stripe: number): void;
  peerNeeded(group: number, peer: string): void;
  checkCall(link: number, state: LaneState, call: Buffer): NativeShape;
  callCancelled(link: number, group: number): void;
  programNeeded(group: number, sequence: number, allArgs: EncodedArguments[]): void;
  reserveNeeded(group: number, sequence: number, bytes: number): void;
  reserveReleased(group: number, sequence: number): void;
  callMismatched(group: number, sequence: number, tickets: Ticket[], allArgs: Buffer): void;
  callStopped(group: number, sequence: number, tickets: Ticket[]): void;
  callOverdue(group: number, sequence: number, rank: number, timeoutMs: number): void;
  groupFailed(group: number, fault: NativeFault): void;
  groupIdle(group: number): void;
  groupClosed(group: number): void;
  /** As TaskCallbacks in plane/execution/task.h. `stored` is the new contents of a `to` that was given as bytes. */
  runFailed(run: number, fault: NativeFault): void;
  runFenced(run: number, stored?: Buffer): void;
  runReleased(run: number): void;
}

/** As GroupConfig in plane/collectives/group.h. */
export interface GroupConfig {
  readonly id: string;
  readonly key: number;
  readonly engines: readonly string[];
  readonly self: number;
  readonly ranks: readonly number[];
  readonly window: number;
  readonly reserveBytes: number;
}

/** As CompiledCall in plane/collectives/group.h. `words` is the program, and is missing if the call can only fail. */
export interface CompiledCall {
  readonly words: Float64Array | undefined;
  readonly peers: readonly string[];
  readonly outcome: Uint8Array;
  readonly balance: Uint8Array;
}

export interface PendingCall {
  readonly sequence: number;
  /** The engine whose step of the agreement has not come, or -1. */
  readonly awaited: number;
  readonly running: boolean;
}

/** Bytes to copy, or a span of a mapping, of a file to store to, or of a region granted over an open link. */
export type NativeBuffer =
  | Uint8Array
  | { readonly mapping: number; readonly offset: number; readonly length: number }
  | { readonly file: number; readonly offset: number; readonly length: number }
  | { readonly link: number; readonly region: number; readonly offset: number; readonly length: number };

/** As Task in plane/execution/task.h. The program loads from `from`, and stores to `to`. */
export interface NativeWork {
  readonly words: Float64Array;
  readonly peers: readonly string[];
  readonly from: NativeBuffer | undefined;
  readonly to: NativeBuffer | undefined;
  readonly owner: number;
  readonly key: number;
  readonly flow: number;
  readonly window: number;
}

export interface NativeRegion {
  readonly id: number;
  readonly mapping: number;
  readonly length: number;
  readonly fd: number;
}

/** plane/plane.h and plane/collectives/group.h have the contracts. An Error has `exhausted` set if memory could not be pinned. */
export interface NativePlane {
  /** The caller must put a Watch on a duplicate of this descriptor, and pass that to `driveFrom`. */
  descriptor(): number;
  driveFrom(sharedWatch: object): void;
  drive(): void;
  stagedBytes(): number;

  /** Takes over the socket, as `attach` does. */
  open(kind: string, socket: number, dialled: boolean, rdma?: RdmaOptions): number;
  openLocal(): [number, number];
  send(link: number, frame: Uint8Array): void;
  /** Does the slow part of `grant` on another thread. After the promise has settled, `revoke` undoes it. */
  prepare(link: number, region: NativeRegion): Promise<void>;
  /** Returns the address that the other side must use for the region's first byte. */
  grant(link: number, region: NativeRegion): { region: number; offset: number };
  revoke(link: number, region: number): void;
  attach(link: number, stripe: number, socket: number, dialled: boolean, served: boolean): void;
  refuse(link: number, stripe: number, reason: string): void;
  activity(link: number): { transfers: number; busy: boolean; quiet: boolean };
  close(link: number, reason: string): CloseInfo;
  route(peer: string, link: number, usable: boolean): void;

  /** Takes over the socket, and returns the id of the lane's link. plane/direct/lane.h has the contracts of the rest. */
  openLane(kind: string, socket: number, terms: LaneOptions, rdma?: RdmaOptions): number;
  admit(link: number, number: number, group: string, rank: number): void;
  dismiss(link: number, number: number): void;
  records(link: number, number: number, pending: boolean): NativeRecord[];
  dropLane(link: number): void;
  takeTotals(): CallTotal[];

  /** Events name the group by its handle. The methods below throw once it has been closed. */
  openGroup(config: GroupConfig, handle: number): void;
  /** Link 0 means that the rank has left. */
  attachRank(group: string, rank: number, link: number): void;
  load(group: string, sequence: number, compiled: CompiledCall): void;
  proceed(group: string, sequence: number): boolean;
  cutOff(group: string, from: number): void;
  started(group: string): number[];
  startedBy(group: string, rank: number): number;
  pending(group: string): PendingCall[];
  awaited(group: string): { what: string; peer: string }[];
  closeGroup(group: string): void;

  run(id: number, work: NativeWork): void;
  stop(id: number): void;
}

interface Addon {
  Plane: new (
    events: PlaneEvents,
    kernels: object,
    mappings: object,
    stagingBytes: number,
    threads: number,
    silenceSeconds: number,
  ) => NativePlane;
}

let loaded: Addon | undefined;

export const planeAddon = (): Addon => (loaded ??= loadAddon<Addon>("plane"));
