import type { PoolCall, SessionResponse } from "../../common/api.js";

/** One session's requests to the pool. The agent supplies it, as only that knows its DPUs. */
export interface PoolCalls {
  handle(call: PoolCall): Promise<SessionResponse["body"]>;
  /** Gives up its copies. */
  close(): void;
}
