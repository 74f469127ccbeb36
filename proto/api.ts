// The messages and services of offramp.v1.
export * from "./gen/offramp/v1/collectives.js";
export * from "./gen/offramp/v1/common.js";
export * from "./gen/offramp/v1/jobs.js";
export * from "./gen/offramp/v1/node.js";
export * from "./gen/offramp/v1/one_sided.js";
export * from "./gen/offramp/v1/pool.js";
