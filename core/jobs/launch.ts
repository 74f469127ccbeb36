// A job together with all the jobs that it spawns. They share a host list and an output stream, and a failure in one
// ends them all.
import { randomBytes } from "node:crypto";
import { posix } from "node:path";
import type { JobCommand, JobEnd, OutputPiece, SpawnRequest, SpawnResponse } from "../../common/api.js";
import { OfframpError, fromFailure, messageOf, toFailure } from "../../common/errors.js";
import type { ChildJob, KeyValue, PmiAnswer, PmiQuestion } from "../../common/agents/internal.js";
import { MAX_TEXT_LENGTH } from "../../common/limits.js";
import { formatBytes } from "../../common/units.js";
import { printable } from "../platform/text.js";
import { STATUS, endWith } from "./ends.js";
import { appnumsOf, weighVariables } from "./environment.js";
import type { Hosts } from "./hosts.js";
import { Job, type JobOwner } from "./job.js";
import { GRACE_MS, MAX_REQUEST_BYTES, exhausted } from "./limits.js";
import type { Names } from "./names.js";
import { place } from "./placement.js";
import { checkCommands } from "./request.js";
import type { JobContext } from "./context.js";

export interface Submitter {
  /** Whether `input` will be called. */
  readonly input: boolean;
  /** Calling `passed` returns the credit for these pieces, so that more output can flow. */
  output(pieces: OutputPiece[], passed: () => void): void;
}

export interface LaunchSpec {
  readonly user: string;
  readonly request: SpawnRequest;
  readonly hosts: Hosts;
  readonly fromDpu: boolean;
  readonly names: Names;
  /** Looks among the same user's jobs at this head. */
  readonly findJob: (id: string) => Job | undefined;
}

export class Launch implements JobOwner {
  readonly id: string;
  readonly jobs = new Map<string, Job>();
  /** Rejects if the request cannot be placed. */
  readonly spawned: Promise<SpawnResponse>;
  /** Resolves when no process is left, and all output has been handed to the submitter. */
  readonly ended: Promise<JobEnd>;
  private readonly first: Promise<Job>;
  private readonly unread = new Set<() => void>();
  private resolveEnded!: (end: JobEnd) => void;
  private failure: JobEnd | undefined;
  private spawns = 0;
  /** Jobs that are running or being placed. */
  private activeJobs = 0;
  private over = false;
  private dropping = false;
  private readonly deadline: NodeJS.Timeout | undefined;
  private dropTimer: NodeJS.Timeout | undefined;

  constructor(
    readonly context: JobContext,
    readonly openSubtree: JobOwner["openSubtree"],
    private readonly spec: LaunchSpec,
    private readonly submitter: Submitter,
  ) {
    const { commands, keys, timeoutMs } = spec.request;
    const node = context.self().node.split(".")[0]!;
    this.id = `${node.replace(/[^\w-]/g, "_").slice(0, 64)}-${randomBytes(5).toString("hex")}`;
    this.ended = new Promise((resolve) => (this.resolveEnded = resolve));
    const pairs = Object.entries(keys).map(([key, value]) => ({ key, value }));
    this.first = this.add(commands, pairs, spec.fromDpu);
    this.spawned = this.first.then((job) => job.spawned);
    if (timeoutMs === 0) return;
    const late = endWith(STATUS.timedOut, "TIMED_OUT", `the job ran past its timeout of ${timeoutMs / 1000} s`);
    this.deadline = setTimeout(() => this.fail(late), timeoutMs);
  }

  /** Call it again only after `taken`. An empty buffer closes rank 0's stdin. */
  input(bytes: Uint8Array, taken: () => void): void {
    this.first.then((job) => job.input(bytes, taken), taken);
  }

  signal(signal: string): void {
    for (const job of this.jobs.values()) job.signal(signal);
  }

  /** Stops every job. Only the first failure is reported. */
  fail(end: JobEnd): void {
    if (this.failure || this.over) return;
    this.failure = end;
    for (const job of [...this.jobs.values()]) job.stop(end);
  }

  /** Like `fail`, but soon drops the output if the submitter has stopped reading. */
  kill(end: JobEnd): void {
    this.fail(end);
    if (!this.over) this.dropTimer ??= setTimeout(() => this.dropOutput(), GRACE_MS + 1000);
  }

  dropOutput(): void {
    this.dropping = true;
    for (const passed of this.unread) passed();
  }

  output(pieces: OutputPiece[], passed: () => void): void {
    if (this.dropping) return passed();
    const once = (): void => void (this.unread.delete(once) && passed());
    this.unread.add(once);
    this.submitter.output(pieces, once);
  }

  async answer(job: Job, question: PmiQuestion): Promise<PmiAnswer> {
    const { rank } = question;
    try {
      return { rank, value: await this.valueFor(job, question) };
    } catch (error) {
      return { rank, failure: toFailure(error) };
    }
  }

  private async valueFor(job: Job, { rank, fromDpu, body }: PmiQuestion): Promise<string | undefined> {
    const { names, findJob } = this.spec;
    switch (body?.$case) {
      case "publish":
        return names.publish(body.publish.key, body.publish.value, this) ? "" : undefined;
      case "unpublish":
        return names.unpublish(body.unpublish) ? "" : undefined;
      case "lookup":
        return names.lookup(body.lookup);
      case "get":
        return findJob(body.get.job)?.keys.get(body.get.key);
      case "spawn":
        return this.spawn(job, rank, body.spawn, fromDpu || job.spec.fromDpu).catch((error) => {
          // PMI carries no reason for a failed spawn, so the reason goes to stderr.
          const data = Buffer.from(`${printable(`offramp: cannot spawn: ${messageOf(error)}`)}\n`);
          const piece = { spawn: job.spec.plan.spawn, rank, stderr: true, data };
          return new Promise((_, reject) => this.output([piece], () => reject(error as Error)));
        });
      default:
        throw new OfframpError("INVALID_ARGUMENT", "the head does not know this PMI request");
    }
  }

  /** A spawned job inherits the working directory and the variables of the rank that spawned it. */
  private async spawn(parent: Job, rank: number, { commands, keys }: ChildJob, fromDpu: boolean): Promise<string> {
    const { plan } = parent.spec;
    const { environment, info } = plan.commands[appnumsOf(plan)[rank]!]!;
    if (commands.length * weighVariables(environment) > MAX_REQUEST_BYTES) {
      throw exhausted(`a spawn's commands may take ${formatBytes(MAX_REQUEST_BYTES)} at most, with their variables`);
    }
    const childCommands = commands.map((command) => {
      const { wdir = "" } = command.info;
      const folder = posix.isAbsolute(wdir) || !info.wdir ? wdir : posix.join(info.wdir, wdir);
      return { ...command, environment, info: { ...command.info, wdir: folder } };
    });
    checkCommands(childCommands);
    const { job, failure } = await (await this.add(childCommands, keys, fromDpu, parent)).spawned;
    if (failure) throw fromFailure(failure);
    return job;
  }

  private async add(asked: JobCommand[], keys: KeyValue[], fromDpu: boolean, parent?: Job): Promise<Job> {
    const { user, request, hosts } = this.spec;
    this.activeJobs++;
    try {
      const { processes, nodes } = place(await hosts.demands(asked));
      if (this.failure?.failure) throw fromFailure(this.failure.failure);
      const spawn = this.spawns++;
      const commands = asked.map((command, index) => ({ ...command, processes: processes[index]! }));
      const record = {
        id: parent ? `${this.id}.${spawn}` : this.id,
        user,
        parent: parent?.spec.record.id ?? "",
        head: this.context.self().name,
        startedMs: Date.now(),
        commands: commands.map((each) => [each.program, ...each.arguments].join(" ").slice(0, MAX_TEXT_LENGTH)),
        machines: [],
      };
      // A single process is unbuffered: its lines cannot mix with another's, and its prompts should show.
      const alone = !parent && processes.length === 1 && processes[0] === 1;
      const plan = {
        ...{ commands, keys, spawn, environment: request.environment, universeSize: hosts.slots },
        ...{ unbuffered: request.unbuffered || alone, input: !parent && this.submitter.input },
      };
      const job = new Job({ record, plan, nodes, fromDpu }, this);
      this.jobs.set(record.id, job);
      void job.done.then(() => {
        this.jobs.delete(record.id);
        if (!parent && job.refusal) this.failure = job.refusal;
        this.jobEnded();
      });
      return job;
    } catch (error) {
      if (!parent) this.failure ??= { status: STATUS.failure, failure: toFailure(error) };
      this.jobEnded();
      throw error;
    }
  }

  private jobEnded(): void {
    if (--this.activeJobs > 0) return;
    this.over = true;
    clearTimeout(this.deadline);
    clearTimeout(this.dropTimer);
    this.spec.names.forget(this);
    this.resolveEnded(this.failure ?? { status: 0 });
  }
}
