// The messages and services of offramp.v1.
export * from "../proto/gen/offramp/v1/collectives.js";
export * from "../proto/gen/offramp/v1/common.js";
export * from "../proto/gen/offramp/v1/jobs.js";
export * from "../proto/gen/offramp/v1/node.js";
export * from "../proto/gen/offramp/v1/one_sided.js";
export * from "../proto/gen/offramp/v1/pool.js";
