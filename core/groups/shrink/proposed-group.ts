// The group that a shrink has proposed, at one agent. Its memberships are created before the decision, so that every
// engine has the group before any call arrives. Each membership is held here until its rank takes it.
import type { Failure } from "../../../common/api.js";
import { fromFailure } from "../../../common/errors.js";
import type { Proposal } from "../../../common/agents/internal.js";
import { fromBitmap, inBitmap } from "../../../common/ranks.js";
import { lossOf } from "../../../common/calls/start-rules.js";
import { deriveTable, sizeOf } from "../../engine/table.js";
import { byPort, type LocalGroup, type LocalGroups } from "../local-group.js";
import { subgroupTerms, type Membership } from "../membership.js";

export class ProposedGroup {
  readonly attached: Promise<Failure | undefined> = Promise.resolve(undefined);
  /** By rank in the old group. */
  private readonly held = new Map<number, Membership>();

  constructor(
    readonly proposal: Proposal,
    old: LocalGroup | undefined,
    private readonly groups: LocalGroups,
  ) {
    const { id, ranks: bitmap } = proposal;
    const survivors = [...(old?.members.values() ?? [])].filter((one) => one.available && inBitmap(bitmap, one.rank));
    if (!old || survivors.length === 0) return;
    const ranks = fromBitmap(bitmap, sizeOf(old.table));
    const group = groups.open(id, () => deriveTable(old.table, id, ranks));
    for (const { terms, rank, port } of survivors) {
      this.held.set(rank, group.add({ terms: subgroupTerms(terms, "shrunk"), rank: ranks.indexOf(rank), port }));
    }
    this.attached = group.attach([...this.held.values()]).then((errors) => errors.find((error) => error !== undefined));
  }

  /** Called when the proposal is decided. With an `error`, the new group has already ended. */
  formed(error: Failure | undefined): void {
    const members = [...this.held.values()];
    if (error) for (const [one] of byPort(members)) one!.end(fromFailure(error));
    this.groups.find(this.proposal.id)?.formed(members);
  }

  take(rank: number): Membership | undefined {
    const member = this.held.get(rank);
    this.held.delete(rank);
    return member;
  }

  release(rank: number): void {
    const member = this.take(rank);
    void member?.leave(lossOf(member.rank, "it did not join the shrunk group"));
  }

  /** Releases every membership that is still held. Returns true if there was any. */
  discard(): boolean {
    const ranks = [...this.held.keys()];
    for (const rank of ranks) this.release(rank);
    return ranks.length > 0;
  }
}
