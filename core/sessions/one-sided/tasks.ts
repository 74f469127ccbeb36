// Tracks the one-sided requests that a rank has sent to its engine, until the engine reports on them.
import { ErrorCode, type Failure } from "../../../common/api.js";
import type { Report, Task } from "../../../common/agents/internal.js";
import { reportGroupId } from "../../../common/calls/one-sided.js";
import { ranksSharingEngine, withNodes } from "../../engine/table.js";
import type { PortUser } from "../../groups/engine-port.js";
import type { Membership } from "../../groups/membership.js";

export type Outcome = Pick<Report, "error" | "result">;

export class Tasks implements PortUser {
  nextTicket = 0;
  private readonly pending = new Map<number, (outcome: Outcome) => void>();

  constructor(private readonly membership: Membership) {
    membership.port.add(reportGroupId(membership.table.id), membership.rank, this);
  }

  get count(): number {
    return this.pending.size;
  }

  /** Takes `nextTicket`. If the engine is gone, `done` is called before this returns. */
  start(task: Pick<Task, "body"> & Partial<Task>, done: (outcome: Outcome) => void): void {
    const ticket = this.nextTicket++;
    if (this.membership.lost) return done({ error: this.loss() });
    this.pending.set(ticket, done);
    this.send({ ...task, ticket });
  }

  withdraw(ticket: number): void {
    if (this.pending.has(ticket)) this.send({ ticket, body: { $case: "withdraw", withdraw: true } });
  }

  frame(body: Parameters<PortUser["frame"]>[0]): void {
    if (body.$case === "report") this.settle(body.report.ticket, body.report);
  }

  closed(): void {
    this.fail(this.loss());
  }

  /** Stops listening to the engine, and fails the pending tasks. */
  close(error: Failure): void {
    const { port, table, rank } = this.membership;
    port.remove(reportGroupId(table.id), rank);
    this.fail(error);
  }

  /** The ranks that share this rank's engine. */
  ranksOnEngine(): number[] {
    const { table, rank } = this.membership;
    return ranksSharingEngine(table, rank);
  }

  private loss(): Failure {
    const { port, rank } = this.membership;
    const message = `rank ${rank} lost its engine, and its segments with it: ${port.link.closure!.reason}`;
    return { code: ErrorCode.PEER_LOST, message, ranks: this.ranksOnEngine() };
  }

  private fail(error: Failure): void {
    for (const ticket of this.pending.keys()) this.settle(ticket, { error });
  }

  private settle(ticket: number, outcome: Outcome): void {
    const done = this.pending.get(ticket);
    this.pending.delete(ticket);
    done?.(outcome.error ? { ...outcome, error: withNodes(this.membership.table, outcome.error) } : outcome);
  }

  private send(task: Pick<Task, "ticket" | "body"> & Partial<Task>): void {
    const { port, table, rank } = this.membership;
    port.link.send({ group: table.id, body: { $case: "task", task: { rank, user: "", oldest: 0, ...task } } });
  }
}
