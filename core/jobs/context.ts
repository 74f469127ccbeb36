// The interfaces between the parts of a job's tree, and the agent that they run in.
import type { ChannelCredentials } from "@grpc/grpc-js";
import type { Pairing, Side } from "../../common/api.js";
import type { Agent, SubtreeRequest, SubtreeResponse } from "../../common/agents/internal.js";
import type { Config } from "../platform/config/config.js";
import type { Log } from "../platform/log.js";
import type { Starter } from "./processes/starter.js";

/** What jobs need of the agent that they run in. */
export interface JobContext {
  readonly config: Config;
  readonly log: Log;
  readonly starter: Starter;
  readonly self: () => Agent;
  readonly pairings: () => Pairing[];
  readonly draining: () => boolean;
  /** Credentials that accept only the `expected` agent or, without it, any agent of the cluster. */
  readonly credentials: (expected?: { side: Side; node: string }) => ChannelCredentials;
}

/** Orders go down the tree, and reports come up. */
export type Order = NonNullable<SubtreeRequest["body"]>;
export type Report = NonNullable<SubtreeResponse["body"]>;

/** A child of a subtree: this machine's ranks, or the connection to another agent. */
export interface Child {
  readonly ranks: ReadonlySet<number>;
  order(order: Order): void;
}
