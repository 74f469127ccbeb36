export { OfframpError, type ErrorCode } from "../../proto/errors.js";
export { connect, type Client } from "./client.js";
export type { Group } from "./group.js";
export type {
  AlltoallOptions,
  CallOptions,
  CallResult,
  CollectiveOptions,
  ConnectOptions,
  DataType,
  JoinOptions,
  Member,
  Plan,
  ReceiveOptions,
  ReceiveResult,
  ReduceOp,
  ReduceOptions,
  SendOptions,
  Side,
  TypedArray,
  WaitOptions,
} from "./types.js";
