export { OfframpError, type ErrorCode } from "../../common/errors.js";
export { connect, type Client } from "./client.js";
export type { CollectiveOptions } from "./gen/collectives.js";
export type { Group } from "./group.js";
export type { CopyOptions, GetOptions, NamedSegment, Pool, PoolListing, PoolOptions, PoolStatus } from "./pool/pool.js";
export type {
  Health,
  Local,
  Notification,
  PassiveMessage,
  Piece,
  Queue,
  Remote,
  Segment,
  SegmentOptions,
  SegmentSlice,
  TransferOptions,
  WaitSomeOptions,
} from "./one-sided/types.js";
export type {
  AlltoallOptions,
  CallOptions,
  CallResult,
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
  ShrinkOptions,
  WaitOptions,
} from "./types.js";
