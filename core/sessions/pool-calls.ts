import type { PoolCall, SessionResponse } from "../../common/api.js";

/** One session's requests to the pool. core/api implements this, because sessions do not know the agent's DPUs. */
export interface PoolCalls {
  handle(call: PoolCall): Promise<SessionResponse["body"]>;
  /** Abandons the copies in progress. */
  close(): void;
}
