// One job, as seen by its head: the agent that took the request, at the root of the job's tree of agents.
import { ErrorCode, Side, type JobEnd, type JobRecord, type OutputPiece } from "../../common/api.js";
import type { SpawnResponse } from "../../common/api.js";
import { nameRanks } from "../../common/errors.js";
import type {
  JobPlan,
  MachineShare,
  NodeShare,
  OpenRequest,
  PmiAnswer,
  PmiQuestion,
} from "../../common/agents/internal.js";
import type { Subtree } from "./subtree.js";
import { STATUS, endBy, endWith } from "./ends.js";
import { Keys } from "./keys.js";
import { startSeconds } from "./limits.js";
import { weightOf } from "./output.js";
import { sum } from "./placement.js";
import type { Order, Report, JobContext } from "./context.js";

export interface JobSpec {
  readonly record: JobRecord;
  readonly plan: Omit<JobPlan, "machines">;
  readonly nodes: readonly NodeShare[];
  readonly fromDpu: boolean;
}

export interface JobOwner {
  readonly context: JobContext;
  /** Throws if this agent refuses the job. */
  openSubtree(open: OpenRequest, report: (report: Report) => void): Subtree;
  output(pieces: OutputPiece[], passed: () => void): void;
  answer(job: Job, question: PmiQuestion): Promise<PmiAnswer>;
  signal(signal: string): void;
  fail(end: JobEnd): void;
  kill(end: JobEnd): void;
}

export class Job {
  readonly keys = new Keys();
  /** Resolves when all processes have started. If any could not start, it resolves once the others have been killed. */
  readonly spawned: Promise<SpawnResponse>;
  readonly done: Promise<void>;
  /** Why the job did not start. */
  refusal: JobEnd | undefined;
  private readonly root: Subtree;
  private readonly codes: ErrorCode[];
  private readonly deadline: NodeJS.Timeout;
  private resolveSpawned!: (response: SpawnResponse) => void;
  /** Set by `stop`, to the reason. */
  private stopped: JobEnd | undefined;
  private planned = false;
  private started = false;
  private fencing = false;
  private left: number | undefined;
  private inputTaken: (() => void) | undefined;
  /** Orders that arrived before the `start` order was sent. */
  private readonly early: Order[] = [];

  constructor(
    readonly spec: JobSpec,
    private readonly owner: JobOwner,
  ) {
    const { record, plan, nodes, fromDpu } = spec;
    this.keys.add(plan.keys);
    this.codes = Array<ErrorCode>(sum(plan.commands.map(({ processes }) => processes))).fill(ErrorCode.UNSPECIFIED);
    this.spawned = new Promise((resolve) => (this.resolveSpawned = resolve));
    const own = nodes.find((node) => isOwn(node, owner.context));
    const below = nodes.filter((node) => node !== own);
    this.root = owner.openSubtree({ job: record, fromDpu, own, below }, (report) => this.onReport(report));
    this.done = this.root.done;
    const seconds = startSeconds(owner.context.config.silence_seconds);
    const late = endWith(STATUS.failure, "TIMED_OUT", `the job did not start within ${seconds} s`);
    this.deadline = setTimeout(() => this.stop((this.refusal ??= late)), 1000 * seconds);
  }

  signal(signal: string): void {
    if (this.planned || !this.early.some((order) => order.$case === "signal" && order.signal === signal)) {
      this.order({ $case: "signal", signal });
    }
  }

  /** Call it again only after `taken`. An empty buffer closes rank 0's stdin. */
  input(input: Uint8Array, taken: () => void): void {
    this.inputTaken = taken;
    this.order({ $case: "input", input });
  }

  stop(reason: JobEnd): void {
    if (this.stopped) return;
    this.stopped = reason;
    if (!this.planned) this.refusal ??= reason;
    this.root.order({ $case: "stop", stop: {} });
  }

  private order(order: Order): void {
    if (this.planned) this.root.order(order);
    else this.early.push(order);
  }

  private onReport(report: Report): void {
    const { owner } = this;
    switch (report.$case) {
      case "opened":
        return this.start(report.opened.machines);
      case "started":
        clearTimeout(this.deadline);
        if (this.refusal) return this.stop(this.refusal);
        this.started = true;
        return this.resolveSpawned({ job: this.spec.record.id, errorCodes: this.codes });
      case "refused":
        return this.refuse(report.refused);
      case "failed":
        if (report.failed.failure?.code === ErrorCode.CANCELLED) return owner.kill(report.failed);
        // If a spawned job could not start, the failures of its processes must not end the parent job.
        return this.refusal ? undefined : owner.fail(this.withJobId(report.failed));
      case "output": {
        const { pieces } = report.output;
        return owner.output(pieces, () => this.root.order({ $case: "credit", credit: weightOf(pieces) }));
      }
      case "inputTaken":
        return this.inputTaken?.();
      case "fencing":
        this.fencing = true;
        return this.checkFence();
      case "left":
        this.left = report.left;
        return this.checkFence();
      case "fenced":
        this.fencing = false;
        try {
          this.keys.add(report.fenced.pairs);
        } catch (error) {
          return owner.fail(endBy(error, []));
        }
        return this.root.order({ $case: "release", release: report.fenced });
      case "question":
        return void owner.answer(this, report.question).then((answer) => this.root.order({ $case: "answer", answer }));
      case "signal":
        return this.spec.record.parent ? this.signal(report.signal) : owner.signal(report.signal);
      case "done":
        clearTimeout(this.deadline);
        if (!this.started) this.failStart();
    }
  }

  private start(machines: MachineShare[]): void {
    const seen = new Set<string>();
    for (const { agent, ranks } of machines) {
      if (!agent || seen.has(agent.bootId)) {
        this.refuse(endWith(STATUS.failure, "INVALID_ARGUMENT", `${agent?.node} is listed under two names`, ranks));
      } else seen.add(agent.bootId);
    }
    if (this.refusal) return this.stop(this.refusal);
    this.planned = true;
    machines.sort((a, b) => a.ranks[0]! - b.ranks[0]!);
    this.root.order({ $case: "start", start: { ...this.spec.plan, machines } });
    for (const order of this.early.splice(0)) this.root.order(order);
  }

  /** Records a failure to start. The other ranks still try, so that each gets its own error code. */
  private refuse({ status, failure }: JobEnd): void {
    if (!failure || this.started) return;
    for (const rank of failure.ranks)
      if (rank < this.codes.length) this.codes[rank] = failure.code || ErrorCode.INTERNAL;
    // Report the lowest rank's failure, so that the result does not depend on which node answers first.
    const first = this.refusal?.failure;
    if (!first || failure.ranks[0]! < first.ranks[0]!) this.refusal = { status, failure };
  }

  /** Completes a failed start, with a failure that lists every rank that could not start. */
  private failStart(): void {
    const { status, failure } =
      this.refusal ?? this.stopped ?? endWith(STATUS.failure, "INTERNAL", "nothing was started");
    const ranks = this.codes.flatMap((code, rank) => (code ? rank : []));
    this.refusal = { status, failure: failure && ranks.length > 0 ? { ...failure, ranks } : failure };
    const errorCodes = this.codes.map((code) => code || ErrorCode.ABORTED);
    this.resolveSpawned({ job: this.spec.record.id, errorCodes, failure: this.refusal.failure });
  }

  private checkFence(): void {
    const { left } = this;
    if (!this.fencing || left === undefined) return;
    const message = `${nameRanks([left])} has exited, and other ranks wait for it in a PMI barrier`;
    this.onReport({ $case: "failed", failed: endWith(STATUS.failure, "PEER_LOST", message, [left]) });
  }

  private withJobId({ status, failure }: JobEnd): JobEnd {
    const { id, parent } = this.spec.record;
    if (!parent || !failure) return { status, failure };
    return { status, failure: { ...failure, message: `in the spawned job ${id}, ${failure.message}` } };
  }
}

/** A false negative is harmless: the agent then connects to itself. */
function isOwn({ address, hostRanks }: NodeShare, context: JobContext): boolean {
  const self = context.self();
  if (self.side === Side.DPU) return address === self.address && hostRanks.length === 0;
  return address === self.address;
}
