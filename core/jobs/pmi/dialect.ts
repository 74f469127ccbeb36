// The interface between a PMI connection and the code for one version of the protocol.
import type { PmiNode } from "./node.js";
import type { Inbox } from "./wire.js";

/** The rank at the other end of a socket. */
export interface Caller {
  readonly node: PmiNode;
  readonly rank: number;
  /** Which of the job's commands it runs. */
  readonly appnum: number;
  /** Allows the rank to close its socket. */
  finalize(): void;
  abort(status: number, message: string): void;
  /** Switches the connection to PMI-2. */
  upgrade(): void;
}

/** One version of PMI. Both methods throw Malformed. */
export interface Dialect {
  /** Takes the next whole message, if it has come. */
  read(inbox: Inbox): string | undefined;
  /** The reply, if this message gets one. */
  answer(message: string): string | undefined | Promise<string | undefined>;
}
