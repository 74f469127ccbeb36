// One agent's part in one job: it hands orders on to its limbs, and merges their reports into one.
import type { JobRecord } from "../../common/api.js";
import type { MachineShare, Opening } from "../../common/agents/internal.js";
import { Edge, type Child } from "./connection.js";
import { endBy } from "./ends.js";
import { Keys } from "./keys.js";
import { LocalRanks } from "./local-ranks.js";
import { Outbox, weightOf } from "./output.js";
import { cards, ownRanks, relays } from "./shares.js";
import type { Limb, Order, Report, Site } from "./site.js";

export class Branch {
  readonly record: JobRecord;
  /** Resolves after its last report. */
  readonly done: Promise<void>;
  /** The number of ranks on this machine. */
  processes = 0;
  private readonly limbs = new Set<Limb>();
  /** The limbs that have yet to say so. A set is unset outside its phase. */
  private opening: Set<Limb> | undefined;
  private starting: Set<Limb> | undefined;
  private readonly machines: MachineShare[] = [];
  private readonly fenced = new Set<Limb>();
  private readonly puts = new Keys();
  /** Reports of which the parent needs only the first. */
  private readonly said = new Set<Report["$case"]>();
  private readonly outbox: Outbox;
  private limbCount = 0;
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
      this.starting = new Set(this.limbs);
      this.record.machines = order.start.machines.map(({ agent, ranks }) => {
        const { name, node, side } = agent!;
        return { name, node, side, ranks };
      });
    }
    const rank = order.$case === "input" ? 0 : order.$case === "answer" ? order.answer.rank : undefined;
    for (const limb of [...this.limbs]) if (rank === undefined || limb.ranks.has(rank)) limb.order(order);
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
    const dial = (child: Child): void => {
      const edge: Edge = new Edge(child, site, (report) => this.hear(edge, report));
      this.limbs.add(edge);
    };
    relays(opening).forEach(dial);
    attempt(opening.own?.dpus.flatMap(({ ranks }) => ranks) ?? [], () => cards(site, opening).forEach(dial));
    attempt(opening.own?.hostRanks ?? [], () => {
      const ranks = ownRanks(site, opening);
      if ((this.processes = ranks.length) === 0) return;
      const local: LocalRanks = new LocalRanks(site, this.record, ranks, this.outbox, (report) =>
        this.hear(local, report),
      );
      this.limbs.add(local);
    });
    this.limbCount = this.limbs.size;
    this.opening = new Set(this.limbs);
    queueMicrotask(() => {
      for (const refusal of refusals) this.report(refusal);
      this.advance();
    });
  }

  private hear(limb: Limb, report: Report): void {
    switch (report.$case) {
      case "output": {
        const { pieces } = report.output;
        return void this.outbox.push(pieces, () => limb.order({ $case: "credit", credit: weightOf(pieces) }));
      }
      case "opened":
        if (this.opening?.delete(limb)) this.machines.push(...report.opened.machines);
        return this.advance();
      case "started":
        this.starting?.delete(limb);
        return this.advance();
      case "done":
        for (const set of [this.limbs, this.opening, this.starting]) set?.delete(limb);
        return this.advance();
      case "fenced":
        try {
          this.puts.add(report.fenced.pairs);
        } catch (error) {
          return this.sayOnce({ $case: "failed", failed: endBy(error, []) });
        }
        if (this.fenced.add(limb).size < this.limbCount) return;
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
    if (this.limbs.size > 0 || !this.outbox.empty) return;
    this.sayOnce({ $case: "done", done: {} });
    this.finish();
  }
}
