// What an engine's main thread and a stripe's thread say to each other. All of it is plain data.
import type { Failure } from "../../../proto/api.js";
import type { Signature, Span, Tuning } from "../../../proto/internal.js";
import type { LinkKind } from "../../links/admission.js";
import type { Layout, LocalRank } from "../../schedules/schedule.js";

/** Names the other end of a branch: an engine by its boot id, or a home agent's link by a number. */
export type End = string | number;

/** Where a rank's buffer is. */
export type Place =
  /** It came in a frame. An output is in shared memory. */
  | { readonly kind: "inline"; readonly bytes: Uint8Array }
  /** The main thread has it mapped, and keeps it so until the stripe is done. */
  | { readonly kind: "mapped"; readonly mapping: number; readonly regionBytes: number; readonly offset: number }
  | { readonly kind: "remote"; readonly home: number; readonly span: Span };

export interface GroupTerms {
  readonly engine: number;
  readonly bootIds: readonly string[];
  readonly layout: Layout;
  readonly tuning: Tuning;
  readonly stripes: number;
}

export interface TaskRank extends LocalRank {
  readonly input: Place;
  readonly output: Place;
}

export interface Task {
  readonly flow: number;
  readonly signature: Signature;
  readonly ranks: ReadonlyMap<number, TaskRank>;
}

export type Order =
  | { readonly order: "open"; readonly group: string; readonly terms: GroupTerms }
  | { readonly order: "run"; readonly group: string; readonly task: Task }
  | { readonly order: "stop"; readonly group: string; readonly from: number }
  | { readonly order: "close"; readonly group: string }
  /** Hands over an admitted descriptor. */
  | { readonly order: "link"; readonly end: End; readonly kind: LinkKind; readonly fd: number; readonly ours: boolean }
  | { readonly order: "unlink"; readonly end: End; readonly reason: string; readonly serial?: number }
  | { readonly order: "unmap"; readonly mapping: number }
  | { readonly order: "exit" };

interface About {
  readonly group: string;
  readonly flow: number;
}

export type Report =
  /** Sent when a task first needs that end. `dial`: the serial of a branch to ask for, or 0 if it has asked. */
  | (About & { readonly report: "uses"; readonly end: End; readonly dial: number })
  /** `unfenced`: writes to the call's buffers may yet land. */
  | (About & { readonly report: "lost"; readonly end: End; readonly reason: string; readonly unfenced: boolean })
  /** Finished or stopped, and every write has landed. */
  | (About & { readonly report: "done" })
  | { readonly report: "fault"; readonly group: string; readonly error: Failure };

/** A worker's first message. A package may have been upgraded since the agent started. */
export interface Ready {
  readonly version: string;
}
