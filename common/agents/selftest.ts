// What `offramp selftest`, the host agents and the ranks that they start agree on.
import type { SelftestAssignment } from "./internal.js";

export const MIN_SELFTEST_SECONDS = 1;
export const MAX_SELFTEST_SECONDS = 600;
/** On one node. */
export const MAX_SELFTEST_RANKS = 8;

/** A rank's one argument, as JSON. */
export interface RankArgument extends Pick<SelftestAssignment, "run" | "size" | "rendezvous" | "seconds"> {
  readonly rank: number;
  readonly socket: string;
  /** For each join and call. */
  readonly timeoutMs: number;
}
