// A job's ranks on this machine, as one child of the agent's subtree.
import type { JobEnd, JobRecord } from "../../common/api.js";
import { messageOf } from "../../common/errors.js";
import type { JobPlan } from "../../common/agents/internal.js";
import { STATUS, endBy, endWith } from "./ends.js";
import { appnumsOf, commandsFor } from "./environment.js";
import { GRACE_MS } from "./limits.js";
import { LineReader, type Outbox } from "./output.js";
import { PmiRelay } from "./pmi-relay.js";
import { PmiServer } from "./pmi/server.js";
import { StartError, type Exit, type Processes, type RankProcess } from "./processes/starter.js";
import type { Child, Order, Report, JobContext } from "./context.js";

/** After a rank closes its PMI socket, we wait this long for its exit status, which explains a crash better. */
const SETTLE_MS = 3000;

export class LocalRanks implements Child {
  readonly ranks: ReadonlySet<number>;
  private readonly machine: string;
  private readonly running = new Map<number, RankProcess>();
  private readonly readers: LineReader[] = [];
  /** Ranks that closed their PMI socket too soon, which fails the job even if they exit with 0. */
  private readonly unfinalized = new Map<number, JobEnd>();
  private processes: Processes | undefined;
  private server: PmiServer | undefined;
  private pmi: PmiRelay | undefined;
  /** Resolves once each rank has started or failed to. */
  private starts: Promise<unknown> | undefined;
  private remaining: number;
  private failed = false;
  private stopping = false;
  private finishing = false;
  private readonly timers: NodeJS.Timeout[] = [];

  constructor(
    private readonly context: JobContext,
    private readonly job: JobRecord,
    ranks: readonly number[],
    private readonly outbox: Outbox,
    private readonly report: (report: Report) => void,
  ) {
    this.ranks = new Set(ranks);
    this.remaining = ranks.length;
    const agent = context.self();
    this.machine = agent.name;
    context.starter.open(job.user).then(
      (processes) => {
        if (this.finishing) return void processes.end();
        this.processes = processes;
        report({ $case: "opened", opened: { machines: [{ agent, ranks: [...ranks] }] } });
      },
      (error) => this.refuse(error),
    );
  }

  order(order: Order): void {
    if (this.finishing) return;
    switch (order.$case) {
      case "start":
        try {
          return this.start(order.start);
        } catch (error) {
          return this.refuse(error);
        }
      case "signal":
        return void this.starts?.then(() => this.signal(order.signal as NodeJS.Signals));
      case "input":
        return void this.starts?.then(() => this.feed(order.input));
      case "release":
        return this.pmi?.release(order.release.pairs);
      case "answer":
        return this.pmi?.answer(order.answer);
      case "stop":
        return this.stop();
    }
  }

  private start(plan: JobPlan): void {
    const { job, context, processes, report } = this;
    if (!processes || this.starts) return;
    const here = { agent: context.self(), ranks: [...this.ranks] };
    const fail = (end: JobEnd, closing?: number): void => {
      if (closing === undefined) return this.fail(end);
      this.unfinalized.set(closing, end);
      this.timers.push(setTimeout(() => this.fail(end), SETTLE_MS));
    };
    this.pmi = new PmiRelay(job, plan, this.ranks.size, { describe: (rank) => this.describe(rank), report, fail });
    const server = (this.server = new PmiServer(this.pmi));
    const appnums = appnumsOf(plan);
    const starts = commandsFor(job, plan, here, context.config.socket).map(async (command, index) => {
      const rank = here.ranks[index]!;
      try {
        const process = await processes.start(command);
        server.serve(rank, appnums[rank]!, process.pmi);
        void this.watch(rank, process, plan);
      } catch (error) {
        if (!this.stopping) report({ $case: "refused", refused: this.refusalOf(rank, error) });
        this.remaining--;
      }
    });
    this.starts = Promise.all(starts).then(() => {
      report({ $case: "started", started: {} });
      if (this.remaining === 0) void this.finish();
    });
  }

  private async watch(rank: number, process: RankProcess, { spawn, unbuffered }: JobPlan): Promise<void> {
    this.running.set(rank, process);
    for (const stream of [process.stdout, process.stderr]) {
      this.readers.push(
        new LineReader(stream, { spawn, rank, stderr: stream === process.stderr }, this.outbox, unbuffered),
      );
    }
    if (this.stopping) process.signal("SIGTERM");
    const exit = await process.exited;
    this.running.delete(rank);
    process.stdin?.destroy();
    const end = exit.status !== 0 ? this.endOf(rank, exit) : this.unfinalized.get(rank);
    if (end) this.fail(end);
    else if (!this.stopping) this.report({ $case: "left", left: rank });
    if (--this.remaining === 0) await this.starts!.then(() => this.finish());
  }

  private signal(signal: NodeJS.Signals): void {
    for (const process of this.running.values()) process.signal(signal);
  }

  /** If rank 0 has closed its stdin, the input is not acknowledged, and so the sender stops. */
  private feed(input: Uint8Array): void {
    const stdin = this.running.get(0)?.stdin;
    if (!stdin?.writable) return;
    if (input.length === 0) stdin.end();
    else stdin.write(input, (error) => error || this.report({ $case: "inputTaken", inputTaken: {} }));
  }

  private stop(): void {
    if (this.stopping) return;
    this.stopping = true;
    if (!this.starts) return void this.finish();
    this.signal("SIGTERM");
    this.signal("SIGCONT");
    this.timers.push(setTimeout(() => void this.finish(), GRACE_MS));
  }

  private async finish(): Promise<void> {
    if (this.finishing) return;
    this.finishing = true;
    await this.processes?.end();
    this.server?.close();
    await Promise.all(this.readers.map((reader) => reader.finish()));
    this.timers.forEach(clearTimeout);
    this.report({ $case: "done", done: {} });
  }

  private refuse(error: unknown): void {
    if (this.finishing) return;
    this.report({ $case: "refused", refused: endBy(error, this.ranks, this.machine) });
    void this.finish();
  }

  private fail(failed: JobEnd): void {
    if (this.failed || this.stopping) return;
    this.failed = true;
    this.report({ $case: "failed", failed });
  }

  private describe(rank: number): string {
    return `rank ${rank} on ${this.machine}`;
  }

  private endOf(rank: number, { status, signal }: Exit): JobEnd {
    const how = signal ? `was killed by ${signal}` : `exited with status ${status}`;
    return endWith(status, "PEER_LOST", `${this.describe(rank)} ${how}`, [rank]);
  }

  private refusalOf(rank: number, error: unknown): JobEnd {
    const { node, name } = this.context.self();
    const where = name === node ? name : `${name} (${node})`;
    if (!(error instanceof StartError)) return endBy(error, [rank], where);
    const statuses = { "missing-program": STATUS.missingProgram, "unusable-program": STATUS.unusableProgram };
    const status = statuses[error.fault as keyof typeof statuses] ?? STATUS.failure;
    return endWith(status, error.code, `${where}: ${messageOf(error)}`, [rank]);
  }
}
