import type { PmiNode } from "./node.js";
import type { Inbox } from "./wire.js";

/** The rank at the other end of a socket. */
export interface Caller {
  readonly node: PmiNode;
  readonly rank: number;
  /** Which of the job's commands it runs. */
  readonly appnum: number;
  /** It may now hang up. */
  finalize(): void;
  abort(status: number, message: string): void;
  /** What follows is in PMI-2's frames. */
  upgrade(): void;
}

/** One version of PMI. Both methods throw Malformed. */
export interface Dialect {
  /** Takes the next whole message, if it has come. */
  read(inbox: Inbox): string | undefined;
  /** The reply, if this message gets one. */
  answer(message: string): string | undefined | Promise<string | undefined>;
}
