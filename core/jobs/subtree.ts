// One agent's part in one job: it hands orders on to its children, and merges their reports into one.
import type { JobRecord } from "../../common/api.js";
import type { MachineShare, Opening } from "../../common/agents/internal.js";
import { TreeConnection, type ChildAgent } from "./connection.js";
import { endBy } from "./ends.js";
import { Keys } from "./keys.js";
import { LocalRanks } from "./local-ranks.js";
import { Outbox, weightOf } from "./output.js";
import { cards, ownRanks, relays } from "./shares.js";
import type { Child, Order, Report, Site } from "./site.js";

export class Subtree {
  readonly record: JobRecord;
  /** Resolves after its last report. */
  readonly done: Promise<void>;
  /** The number of ranks on this machine. */
  processes = 0;
  private readonly children = new Set<Child>();
  /** The children that have yet to say so. A set is unset outside its phase. */
  private opening: Set<Child> | undefined;
  private starting: Set<Child> | undefined;
  private readonly machines: MachineShare[] = [];
  private readonly fenced = new Set<Child>();
  private readonly puts = new Keys();
  /** Reports of which the parent needs only the first. */
  private readonly said = new Set<Report["$case"]>();
  private readonly outbox: Outbox;
  private childCount = 0;
  private finish!: () => void;

  /** `report` is never called before this returns. */
  constructor(
    private readonly site: Site,
    opening: Opening,
    private report: (report: Report) => void,
  ) {
    this.record = { ...opening.job!, machines: [] };
    this.done = new Promise((resolve) => (this.finish = resolve));
    this.outbox = new Outbox(
      (pieces) => this.report({ $case: "output", output: { pieces } }),
      () => this.advance(),
    );
    this.grow({ ...opening, caller: site.self() });
  }

  order(order: Order): void {
    if (order.$case === "credit") return this.outbox.grant(order.credit);
    if (order.$case === "release") this.said.delete("fencing");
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

  /** For a user at this agent. The head decides. */
  appeal(report: Extract<Report, { $case: "signal" | "failed" }>): void {
    this.report(report);
  }

  /** The parent is lost: ends the processes, and drops their output. */
  abandon(): void {
    this.report = () => {};
    this.outbox.grant(Infinity);
    this.order({ $case: "stop", stop: {} });
  }

  private grow(opening: Opening): void {
    const { site } = this;
    const { name } = site.self();
    const refusals: Report[] = [];
    const attempt = (ranks: number[], work: () => void): void => {
      try {
        work();
      } catch (error) {
        refusals.push({ $case: "refused", refused: endBy(error, ranks, name) });
      }
    };
    const dial = (child: ChildAgent): void => {
      const connection: TreeConnection = new TreeConnection(child, site, (report) => this.hear(connection, report));
      this.children.add(connection);
    };
    relays(opening).forEach(dial);
    attempt(opening.own?.dpus.flatMap(({ ranks }) => ranks) ?? [], () => cards(site, opening).forEach(dial));
    attempt(opening.own?.hostRanks ?? [], () => {
      const ranks = ownRanks(site, opening);
      if ((this.processes = ranks.length) === 0) return;
      const local: LocalRanks = new LocalRanks(site, this.record, ranks, this.outbox, (report) =>
        this.hear(local, report),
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

  private hear(child: Child, report: Report): void {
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
          return this.sayOnce({ $case: "failed", failed: endBy(error, []) });
        }
        if (this.fenced.add(child).size < this.childCount) return;
        this.fenced.clear();
        return this.report({ $case: "fenced", fenced: { pairs: this.puts.take() } });
      case "fencing":
      case "left":
      case "failed":
        return this.sayOnce(report);
      default:
        return this.report(report);
    }
  }

  private sayOnce(report: Report): void {
    if (this.said.has(report.$case)) return;
    this.said.add(report.$case);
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
    this.sayOnce({ $case: "done", done: {} });
    this.finish();
  }
}
