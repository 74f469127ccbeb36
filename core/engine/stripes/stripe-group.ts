// One group in one stripe's thread: an executor with its own buffers, fed with this stripe's passes of each call.
import { OfframpError, messageOf, toFailure } from "../../../proto/errors.js";
import type { Frame } from "../../../proto/internal.js";
import { copy } from "../../links/local-link.js";
import { viewOf, type LocalSpan, type Region } from "../../memory/region.js";
import { scheduleFor } from "../../schedules/algorithms.js";
import { Executor } from "../executor.js";
import { sourceOf, type Source, type Target } from "../rank-call.js";
import { Transfers, type Route } from "../transfers.js";
import type { BranchEnd } from "./branch.js";
import type { End, GroupTerms, Place, Report, Task } from "./messages.js";

export interface StripeContext {
  readonly index: number;
  /** One byte that nobody looks at. */
  readonly scratch: Region;
  report(report: Report): void;
  branch(end: End): BranchEnd;
  region(mapping: number, length: number): Region;
}

interface Running {
  readonly flow: number;
  readonly uses: Set<End>;
  /** By home: some buffer that has been written there. An entry goes once all those writes have landed. */
  readonly written: Map<number, Place & { kind: "remote" }>;
  over: boolean;
}

export class StripeGroup {
  private readonly transfers: Transfers;
  private readonly executor: Executor;
  private readonly engines: ReadonlyMap<End, number>;
  private readonly tasks = new Map<number, Running>();

  constructor(
    private readonly group: string,
    private readonly terms: GroupTerms,
    private readonly stripe: StripeContext,
  ) {
    const { bootIds, tuning } = terms;
    const peer = (engine: number): BranchEnd => stripe.branch(bootIds[engine]!);
    this.engines = new Map(bootIds.map((bootId, engine) => [bootId, engine]));
    const route: Route = {
      count: bootIds.length,
      tuning,
      use: (engine, { flow }) => void this.use(this.tasks.get(flow)!, bootIds[engine]!),
      peer,
      send: (engine, body) => peer(engine).whenSettled((link) => link.send({ group, body })),
    };
    this.transfers = new Transfers(route, (error) => this.fault(error));
    this.executor = new Executor(tuning, this.transfers, (error) => this.fault(error));
  }

  run({ flow, signature, ranks }: Task): void {
    const task: Running = { flow, uses: new Set(), written: new Map(), over: false };
    this.tasks.set(flow, task);
    try {
      const { schedule } = scheduleFor({ ...this.terms, signature, local: ranks });
      if (schedule.kind !== "chunked") throw new Error("an eager call was striped");
      this.executor.run({
        flow,
        matched: false,
        signature,
        sources: new Map([...ranks].map(([rank, { input }]) => [rank, this.buffer(task, input)])),
        targets: new Map([...ranks].map(([rank, { output }]) => [rank, this.buffer(task, output)])),
        passes: schedule.passesOf(this.stripe.index),
        finished: () => this.fence(task),
      });
    } catch (error) {
      this.fault(error);
    }
  }

  fromPeer(end: End, body: Frame["body"]): void {
    const engine = this.engines.get(end);
    if (engine === undefined) return;
    try {
      if (body?.$case === "credit") this.transfers.onCredit(engine, body.credit);
      else if (body?.$case === "delivery") this.transfers.onDelivery(engine, body.delivery);
      else throw new Error(`an engine sent ${body?.$case} on a branch`);
    } catch (error) {
      this.fault(error);
    }
  }

  stopFrom(flow: number): void {
    this.executor.stopFrom(flow);
    for (const task of this.tasks.values()) if (task.flow >= flow) this.fence(task);
  }

  /** The main thread closes a group only when all its tasks are done. */
  close(): void {
    this.executor.close();
  }

  lost(end: End, reason: string, wasOpen: boolean, exhausted: boolean): void {
    const hit = [...this.tasks.values()].filter(({ uses }) => uses.has(end));
    // The first report gives the group its error, and nobody has died.
    if (exhausted && hit.length > 0) this.blame(new OfframpError("RESOURCE_EXHAUSTED", reason));
    for (const { flow, written } of hit) {
      const unfenced = wasOpen && written.has(end as number);
      this.stripe.report({ report: "lost", group: this.group, flow, end, reason, unfenced });
    }
    if (hit.length === 0) return;
    this.stopFrom(0);
    for (const task of hit) if (task.written.delete(end as number)) this.reportIfDone(task);
  }

  private fault(error: unknown): void {
    this.blame(error);
    this.stopFrom(0);
  }

  private blame(error: unknown): void {
    this.stripe.report({ report: "fault", group: this.group, error: toFailure(error) });
  }

  private use(task: Running, end: End): BranchEnd {
    const branch = this.stripe.branch(end);
    if (task.uses.has(end)) return branch;
    task.uses.add(end);
    this.stripe.report({
      report: "uses",
      group: this.group,
      flow: task.flow,
      end,
      dial: branch.asked ? 0 : branch.serial,
    });
    branch.asked = true;
    return branch;
  }

  private buffer(task: Running, place: Place): Source & Target {
    if (place.kind === "inline") {
      const store: Target["store"] = (from, offset, done) => {
        place.bytes.set(viewOf(from), offset);
        done(true);
      };
      return { ...sourceOf(place.bytes), store };
    }
    if (place.kind === "mapped") {
      const region = this.stripe.region(place.mapping, place.regionBytes);
      // When a host is lost, its regions are unmapped before its calls are stopped.
      const part = (at: number, { length }: LocalSpan): LocalSpan | undefined => {
        const offset = place.offset + at;
        return !region.released && region.contains(offset, length) ? { region, offset, length } : undefined;
      };
      return {
        load: (into, offset, done) => copy(part(offset, into), into, done),
        store: (from, offset, done) => copy(from, part(offset, from), done),
      };
    }
    const move =
      (verb: "read" | "write"): Source["load"] =>
      (local, offset, done) =>
        this.use(task, place.home).whenSettled((link) => {
          if (task.over) return;
          if (verb === "write") task.written.set(place.home, place);
          try {
            link[verb](local, { ...place.span, offset: place.span.offset + offset, length: local.length }, done);
          } catch (unpinned) {
            this.fault(unpinned);
          }
        });
    return { load: move("read"), store: move("write") };
  }

  /**
   * The call's Complete travels on the trunk, and could overtake the writes on a branch. So each branch that has
   * written reads a byte back: on every kind of link, that is answered only after those writes have landed.
   */
  private fence(task: Running): void {
    if (task.over) return;
    task.over = true;
    const into = { region: this.stripe.scratch, offset: 0, length: 1 };
    for (const [home, { span }] of [...task.written]) {
      const branch = this.stripe.branch(home);
      try {
        branch.link?.read(into, { ...span, length: 1 }, () => {
          task.written.delete(home);
          this.reportIfDone(task);
        });
      } catch (unpinned) {
        branch.lose(messageOf(unpinned));
      }
    }
    this.reportIfDone(task);
  }

  private reportIfDone({ flow, written }: Running): void {
    if (written.size === 0 && this.tasks.delete(flow)) this.stripe.report({ report: "done", group: this.group, flow });
  }
}
