import { createRequire } from "node:module";

/** This release of Offramp. */
export const VERSION = (createRequire(import.meta.url)("offramp/package.json") as { version: string }).version;

/** Of everything between agents: offramp.internal.v1, the link's framing, and the schedules, which must match. */
export const PROTOCOL_VERSION = 1;

/** Of the lane's framing. The messages inside it grow as offramp.v1 does. */
export const LANE_VERSION = 1;
