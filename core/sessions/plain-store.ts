import { OfframpError } from "../../common/errors.js";
import type { SegmentStore } from "../memory/store.js";
import type { Accounts } from "./accounts.js";
import { Segments } from "./segments.js";

/** Allocates unnamed DPU segments. They are plain memory outside the pool, and count against the user's limits. */
export const plainStore = (accounts: Accounts): SegmentStore => ({
  async open({ user, name, length = 0 }) {
    if (name !== undefined) {
      const remedy = "set pool.limit_bytes above 0 in the DPU agent's config, or leave out the name";
      throw new OfframpError("FAILED_PRECONDITION", `a named segment needs a pool, and this DPU has none; ${remedy}`);
    }
    const segment = await new Segments(user, accounts, new Map()).createReserved(length);
    return { region: segment.region, created: true, flush: () => Promise.resolve(), close: () => segment.release() };
  },
});
