// One agent's part in one job. It forwards orders to its children, and merges their reports for its parent.
import type { JobRecord } from "../../common/api.js";
import type { MachineShare, OpenRequest } from "../../common/agents/internal.js";
import { TreeConnection, type ChildAgent } from "./connection.js";
import { endBy } from "./ends.js";
import { Keys } from "./keys.js";
import { LocalRanks } from "./local-ranks.js";
import { Outbox, weightOf } from "./output.js";
import { cards, ownRanks, relays } from "./shares.js";
import type { Child, Order, Report, JobContext } from "./context.js";

export class Subtree {
  readonly record: JobRecord;
  /** Resolves after its last report. */
  readonly done: Promise<void>;
  /** The number of ranks on this machine. */
  processes = 0;
  private readonly children = new Set<Child>();
  /** The children that have not yet reported `opened`, or `started`. Each set exists only during its phase. */
  private opening: Set<Child> | undefined;
  private starting: Set<Child> | undefined;
  private readonly machines: MachineShare[] = [];
  private readonly fenced = new Set<Child>();
  private readonly puts = new Keys();
  /** The kinds of report already sent, for kinds that the parent needs only once. */
  private readonly reported = new Set<Report["$case"]>();
  private readonly outbox: Outbox;
  private childCount = 0;
  private finish!: () => void;

  /** `report` is never called before this returns. */
  constructor(
    private readonly context: JobContext,
    open: OpenRequest,
    private report: (report: Report) => void,
  ) {
    this.record = { ...open.job!, machines: [] };
    this.done = new Promise((resolve) => (this.finish = resolve));
    this.outbox = new Outbox(
      (pieces) => this.report({ $case: "output", output: { pieces } }),
      () => this.advance(),
    );
    this.createChildren({ ...open, caller: context.self() });
  }

  order(order: Order): void {
    if (order.$case === "credit") return this.outbox.grant(order.credit);
    if (order.$case === "release") this.reported.delete("fencing");
    if (order.$case === "start") {
      this.starting = new Set(this.children);
      this.record.machines = order.start.machines.map(({ agent, ranks }) => {
        const { name, node, side } = agent!;
        return { name, node, side, ranks };
      });
    }
    const rank = order.$case === "input" ? 0 : order.$case === "answer" ? order.answer.rank : undefined;
    for (const child of [...this.children]) if (rank === undefined || child.ranks.has(rank)) child.order(order);
  }

  /** Sends a local user's signal or kill request up to the head, which carries it out. */
  forwardToHead(report: Extract<Report, { $case: "signal" | "failed" }>): void {
    this.report(report);
  }

  /** Ends the processes and drops their output. Called when the parent is lost. */
  abandon(): void {
    this.report = () => {};
    this.outbox.grant(Infinity);
    this.order({ $case: "stop", stop: {} });
  }

  private createChildren(open: OpenRequest): void {
    const { context } = this;
    const { name } = context.self();
    const refusals: Report[] = [];
    const attempt = (ranks: number[], work: () => void): void => {
      try {
        work();
      } catch (error) {
        refusals.push({ $case: "refused", refused: endBy(error, ranks, name) });
      }
    };
    const dial = (child: ChildAgent): void => {
      const connection: TreeConnection = new TreeConnection(child, context, (report) =>
        this.onReport(connection, report),
      );
      this.children.add(connection);
    };
    relays(open).forEach(dial);
    attempt(open.own?.dpus.flatMap(({ ranks }) => ranks) ?? [], () => cards(context, open).forEach(dial));
    attempt(open.own?.hostRanks ?? [], () => {
      const ranks = ownRanks(context, open);
      if ((this.processes = ranks.length) === 0) return;
      const local: LocalRanks = new LocalRanks(context, this.record, ranks, this.outbox, (report) =>
        this.onReport(local, report),
      );
      this.children.add(local);
    });
    this.childCount = this.children.size;
    this.opening = new Set(this.children);
    queueMicrotask(() => {
      for (const refusal of refusals) this.report(refusal);
      this.advance();
    });
  }

  private onReport(child: Child, report: Report): void {
    switch (report.$case) {
      case "output": {
        const { pieces } = report.output;
        return void this.outbox.push(pieces, () => child.order({ $case: "credit", credit: weightOf(pieces) }));
      }
      case "opened":
        if (this.opening?.delete(child)) this.machines.push(...report.opened.machines);
        return this.advance();
      case "started":
        this.starting?.delete(child);
        return this.advance();
      case "done":
        for (const set of [this.children, this.opening, this.starting]) set?.delete(child);
        return this.advance();
      case "fenced":
        try {
          this.puts.add(report.fenced.pairs);
        } catch (error) {
          return this.reportOnce({ $case: "failed", failed: endBy(error, []) });
        }
        if (this.fenced.add(child).size < this.childCount) return;
        this.fenced.clear();
        return this.report({ $case: "fenced", fenced: { pairs: this.puts.take() } });
      case "fencing":
      case "left":
      case "failed":
        return this.reportOnce(report);
      default:
        return this.report(report);
    }
  }

  private reportOnce(report: Report): void {
    if (this.reported.has(report.$case)) return;
    this.reported.add(report.$case);
    this.report(report);
  }

  private advance(): void {
    if (this.opening?.size === 0) {
      this.opening = undefined;
      this.report({ $case: "opened", opened: { machines: this.machines } });
    }
    if (this.starting?.size === 0) {
      this.starting = undefined;
      this.report({ $case: "started", started: {} });
    }
    if (this.children.size > 0 || !this.outbox.empty) return;
    this.reportOnce({ $case: "done", done: {} });
    this.finish();
  }
}
