import { createRequire } from "node:module";
import { dirname, join } from "node:path";

const require = createRequire(import.meta.url);

/** A file of this package, whether the caller runs from the sources or from dist/. */
export const packagePath = (...parts: string[]): string =>
  join(dirname(require.resolve("offramp/package.json")), ...parts);

/** This release of Offramp. */
export const VERSION = (require("offramp/package.json") as { version: string }).version;

/** The version of everything between agents: offramp.internal.v1, the link's framing, and the schedules, which must match. */
export const PROTOCOL_VERSION = 6;
/** The oldest that this release still speaks. */
export const OLDEST_PROTOCOL_VERSION = 6;

/** The version of the lane's framing. The messages inside it grow as offramp.v1 does. */
export const LANE_VERSION = 1;
/** The version of what libofframp and a DPU say on a direct lane. With another, a rank's calls go through its host's agent. */
export const DIRECT_VERSION = 1;
