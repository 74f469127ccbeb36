// One session's groups, by the numbers that its client gave them.
import { Placement, type CreateGroup, type Join, type Joined, type Shrink, type Split } from "../../common/api.js";
import { OfframpError, invalid, messageOf, toFailure } from "../../common/errors.js";
import { formatAddress, parseAddress } from "../../common/grpc/grpc.js";
import { DEFAULT_TIMEOUT_MS, MAX_RANKS, MAX_TEXT_LENGTH } from "../../common/limits.js";
import { cancellation, checkTimeout, lossOf, unknownGroup } from "../../common/calls/start-rules.js";
import { withNodes } from "../engine/table.js";
import type { Groups } from "../groups/groups.js";
import type { Membership } from "../groups/membership.js";
import { derivationOf, derive, errorOf, type Asking, type Derivation } from "../groups/subgroups.js";
import type { Accounts } from "./accounts.js";
import { NO_GROUP, joinedOf } from "./joined.js";
import type { JoinThrottle } from "./join-throttle.js";
import { SPLIT_SUMMARY, gatherColor } from "./split.js";

/** Checks a join's arguments. Returns the address of its rendezvous, if it names one. */
export function checkJoin(
  join: Pick<Join, "name" | "job" | "rank" | "size" | "placement" | "rendezvous">,
): string | undefined {
  const { name, job, rank, size, placement, rendezvous } = join;
  if (size < 1 || size > MAX_RANKS) throw invalid(`the size is ${size}, and must be from 1 to ${MAX_RANKS}`);
  if (rank >= size) throw invalid(`there is no rank ${rank} in a group of ${size}`);
  if (!(placement in Placement)) throw invalid(`the placement is unknown (${placement})`);
  if (Math.max(name.length, job.length, rendezvous.length) > MAX_TEXT_LENGTH) {
    throw invalid(`a group's name, job and rendezvous may each have ${MAX_TEXT_LENGTH} characters at most`);
  }
  return rendezvous ? formatAddress(parseAddress(rendezvous, "the rendezvous")) : undefined;
}

export class Memberships {
  /** A group's number is reserved as soon as the request that creates it arrives. */
  private readonly entries = new Map<number, { membership?: Membership; refund: () => void }>();

  constructor(
    private readonly caller: { user: string; pid: number },
    private readonly groups: Groups,
    private readonly accounts: Accounts,
    private readonly throttle: JoinThrottle,
  ) {}

  peek(id: number): Membership | undefined {
    return this.entries.get(id)?.membership;
  }

  find(id: number): Membership {
    const membership = this.peek(id);
    if (!membership) throw unknownGroup(id);
    return membership;
  }

  has(id: number): boolean {
    return this.entries.has(id);
  }

  join(join: Join, signal: AbortSignal): Promise<Joined> {
    const { name, job, rank, size, placement, reproducible, compact } = join;
    const rendezvous = checkJoin(join);
    const { user, pid } = this.caller;
    const terms = {
      user,
      pid,
      job,
      name,
      reproducible,
      compact,
      timeoutMs: checkTimeout(join.callTimeoutMs, DEFAULT_TIMEOUT_MS),
    };
    const timeoutMs = checkTimeout(join.timeoutMs, DEFAULT_TIMEOUT_MS);
    this.reserve(join.group);
    const member = { rank, size, placement, rendezvous };
    return this.fill(
      join.group,
      this.throttle.acquire().then(() => this.groups.join(terms, member, { timeoutMs, signal })),
      signal,
    );
  }

  async split(
    { group, sequence, newGroup, color, key, timeoutMs: asked }: Split,
    signal: AbortSignal,
  ): Promise<Joined> {
    const parent = this.find(group);
    let timeoutMs: number;
    try {
      parent.checkSequence(sequence || parent.nextSequence);
      timeoutMs = checkTimeout(asked, parent.terms.timeoutMs);
      if (color !== undefined && color < 0) throw invalid(`the color is ${color}, and must be 0 or more`);
      if (color !== undefined) this.reserve(newGroup);
    } catch (error) {
      parent.refuse(toFailure(error), { ...SPLIT_SUMMARY, sequence });
      throw error;
    }
    const cancel = (): void => parent.end(cancellation(parent.rank));
    signal.addEventListener("abort", cancel);
    const gathered = gatherColor(parent, color, key, timeoutMs).finally(() =>
      signal.removeEventListener("abort", cancel),
    );
    if (color === undefined) return gathered.then(() => NO_GROUP);
    const deriving = gathered.then((derivation) =>
      derive(this.groups, parent, derivation!, { number: newGroup, timeoutMs }),
    );
    return await this.fill(newGroup, deriving, signal);
  }

  create({ group, newGroup, ranks, tag, timeoutMs: asked }: CreateGroup, signal: AbortSignal): Promise<Joined> {
    const parent = this.find(group);
    const { rank, size, table } = parent;
    const timeoutMs = checkTimeout(asked, parent.terms.timeoutMs);
    const outOfRange = ranks.find((other) => other >= size);
    if (outOfRange !== undefined) throw invalid(`there is no rank ${outOfRange} in a group of ${size}`);
    if (new Set(ranks).size < ranks.length) throw invalid("a rank is listed twice");
    if (ranks.length > 0 && !ranks.includes(rank))
      throw invalid(`rank ${rank} is not listed; only the new group's ranks ask for it`);
    const isAll = ranks.length === size && ranks.every((other, place) => other === place);
    const derivation = derivationOf(table, `tag ${tag}`, isAll ? [] : ranks);
    const asking = { number: newGroup, timeoutMs };
    try {
      this.reserve(newGroup);
    } catch (error) {
      const refusal = { ...toFailure(error), ranks: [rank], refused: true };
      this.refuseOnAll(parent, derivation, { ...asking, refusal });
      throw errorOf(withNodes(table, refusal));
    }
    signal.addEventListener("abort", () => parent.available && parent.end(cancellation(rank)));
    return this.fill(newGroup, derive(this.groups, parent, derivation, asking), signal);
  }

  shrink({ group, newGroup, timeoutMs: asked, allowMinority }: Shrink, signal: AbortSignal): Promise<Joined> {
    const parent = this.find(group);
    const timeoutMs = checkTimeout(asked, parent.terms.timeoutMs);
    this.reserve(newGroup);
    const ask = (): Promise<Membership> => {
      if (this.peek(group) !== parent) throw new OfframpError("FAILED_PRECONDITION", "this rank has left the group");
      return this.groups.shrink(parent, allowMinority, { timeoutMs, signal });
    };
    return this.fill(newGroup, this.throttle.acquire().then(ask), signal);
  }

  abort(id: number, reason: string): void {
    const membership = this.find(id);
    const { rank } = membership;
    const message = `rank ${rank} aborted the group${reason && `: ${reason.slice(0, MAX_TEXT_LENGTH)}`}`;
    membership.end(new OfframpError("ABORTED", message, { ranks: [rank] }));
  }

  leave(id: number): Promise<void> {
    const membership = this.find(id);
    this.forget(id);
    return membership.leave();
  }

  /** Joins in progress are not handled here. They end when their signals fire. */
  close(reason: string): void {
    for (const [id, { membership }] of this.entries) {
      if (!membership) continue;
      this.forget(id);
      void membership.leave(lossOf(membership.rank, reason));
    }
  }

  /** The engines keep the refusal until the other ranks have asked, so it counts against limits.calls until then. */
  private refuseOnAll(parent: Membership, derivation: Derivation, asking: Asking): void {
    try {
      const refund = this.accounts.charge(this.caller.user, "calls");
      derive(this.groups, parent, derivation, asking).then(refund, refund);
    } catch (error) {
      parent.end(new OfframpError("RESOURCE_EXHAUSTED", messageOf(error), { ranks: [parent.rank] }));
    }
  }

  private reserve(id: number): void {
    if (this.entries.has(id)) throw invalid(`this session already has a group ${id}`);
    this.entries.set(id, { refund: this.accounts.charge(this.caller.user, "memberships") });
  }

  private async fill(id: number, joining: Promise<Membership>, signal: AbortSignal): Promise<Joined> {
    try {
      const membership = await joining;
      await this.throttle.acquire();
      if (signal.aborted) {
        void membership.leave(lossOf(membership.rank, "it gave up as the group formed"));
        signal.throwIfAborted();
      }
      this.entries.get(id)!.membership = membership;
      return joinedOf(membership);
    } catch (error) {
      this.forget(id);
      throw error;
    }
  }

  private forget(id: number): void {
    this.entries.get(id)?.refund();
    this.entries.delete(id);
  }
}
