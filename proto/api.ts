// The messages and services of offramp.v1.
export { Collective, DataType, Error as Failure, ErrorCode, ReduceOp, Side } from "./gen/offramp/v1/common.js";
export * from "./gen/offramp/v1/collectives.js";
export { Buffer as CallBuffer } from "./gen/offramp/v1/collectives.js";
export * from "./gen/offramp/v1/node.js";
