import type { GetStatusResponse } from "../../proto/api.js";
import type { Agent, BranchRequest, BranchResponse } from "../../proto/internal.js";
import type { Config } from "../platform/config.js";
import type { Log } from "../platform/log.js";
import type { Tls } from "../platform/tls.js";
import type { Starter } from "./processes/starter.js";

/** What jobs need of the agent that they run in. */
export interface Site {
  readonly config: Config;
  readonly tls: Tls;
  readonly log: Log;
  readonly starter: Starter;
  readonly self: () => Agent;
  readonly status: () => GetStatusResponse;
}

/** Down the tree, and up it. */
export type Order = NonNullable<BranchRequest["body"]>;
export type Report = NonNullable<BranchResponse["body"]>;

/** What hangs under a branch: its own machine's ranks, or the edge to another agent. */
export interface Limb {
  readonly ranks: ReadonlySet<number>;
  order(order: Order): void;
}
