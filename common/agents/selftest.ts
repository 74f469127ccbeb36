// What `offramp selftest`, the host agents and the ranks that they start agree on.
import type { SelftestAssignment } from "./internal.js";

export const MIN_SELFTEST_SECONDS = 1;
export const MAX_SELFTEST_SECONDS = 600;
/** The limit for one node. */
export const MAX_SELFTEST_RANKS = 8;

/** The only command-line argument of a rank, passed as JSON. */
export interface SelftestRankOptions extends Pick<SelftestAssignment, "run" | "size" | "rendezvous" | "seconds"> {
  readonly rank: number;
  readonly socket: string;
  /** The timeout of each join and call. */
  readonly timeoutMs: number;
}
