// One session's one-sided requests, by group.
import { ErrorCode, OneSidedResult, type Failure, type OneSided, type SessionResponse } from "../../../common/api.js";
import { OfframpError } from "../../../common/errors.js";
import type { Membership } from "../../groups/membership.js";
import type { Accounts } from "../accounts.js";
import type { Memberships } from "../memberships.js";
import type { Segments } from "../segments.js";
import { Origin } from "./origin.js";

const NO_RESULT = OneSidedResult.create();

export class Origins {
  private readonly origins = new Map<Membership, Origin>();

  constructor(
    private readonly memberships: Memberships,
    private readonly segments: Segments,
    private readonly accounts: Accounts,
  ) {}

  /**
   * Throws if the request is refused. Otherwise calls `answer` once, possibly before returning. Returns a function that
   * cancels the request.
   */
  handle({ group, op }: OneSided, answer: (body: SessionResponse["body"], unfenced: boolean) => void): () => void {
    const membership = this.memberships.find(group);
    if (!op) throw new OfframpError("INVALID_ARGUMENT", "the one-sided request is empty, or newer than this agent");
    const origin = this.origins.get(membership) ?? new Origin(membership, this.segments);
    this.origins.set(membership, origin);
    // Posts do not count against limits.calls, because their queues bound them.
    const isPost = op.$case === "transfer" && op.transfer.queue !== undefined;
    const refund = isPost ? undefined : this.accounts.charge(membership.terms.user, "calls");
    try {
      const cancel = origin.handle(op, ({ error, result = NO_RESULT }) => {
        refund?.();
        if (error) answer({ $case: "error", error }, origin.unfenced);
        else answer({ $case: "oneSided", oneSided: result }, false);
      });
      return () => cancel?.();
    } catch (error) {
      refund?.();
      throw error;
    }
  }

  /** Leaves the group after the rank's one-sided calls finish. Resolves with an error if its engine is unfenced. */
  async leave(group: number): Promise<Failure | undefined> {
    const membership = this.memberships.find(group);
    const origin = this.origins.get(membership);
    if (origin) {
      await origin.drain();
      this.forget(membership, "this rank has left the group");
    }
    await this.memberships.leave(group);
    return origin?.unfenced ? membership.error : undefined;
  }

  close(reason: string): void {
    for (const membership of this.origins.keys()) this.forget(membership, reason);
  }

  private forget(membership: Membership, message: string): void {
    this.origins.get(membership)?.close({ code: ErrorCode.PEER_LOST, message, ranks: [membership.rank] });
    this.origins.delete(membership);
  }
}
