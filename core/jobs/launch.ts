// A job and all that it spawns. They share their hosts, their output and their fate.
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
import type { Site } from "./site.js";

export interface Launcher {
  /** Whether `input` will be called. */
  readonly input: boolean;
  /** More comes only as `passed` is called. */
  output(pieces: OutputPiece[], passed: () => void): void;
}

export interface LaunchTerms {
  readonly user: string;
  readonly request: SpawnRequest;
  readonly hosts: Hosts;
  readonly fromDpu: boolean;
  readonly names: Names;
  /** Among the same user's at this head. */
  readonly findJob: (id: string) => Job | undefined;
}

export class Launch implements JobOwner {
  readonly id: string;
  readonly jobs = new Map<string, Job>();
  /** Rejects if the request cannot be placed. */
  readonly spawned: Promise<SpawnResponse>;
  /** Resolves when no process is left, and all output has been handed to the launcher. */
  readonly ended: Promise<JobEnd>;
  private readonly first: Promise<Job>;
  private readonly unread = new Set<() => void>();
  private resolveEnded!: (end: JobEnd) => void;
  private failure: JobEnd | undefined;
  private spawns = 0;
  /** Jobs that are running or being placed. */
  private living = 0;
  private over = false;
  private dropping = false;
  private readonly deadline: NodeJS.Timeout | undefined;
  private patience: NodeJS.Timeout | undefined;

  constructor(
    readonly site: Site,
    readonly plant: JobOwner["plant"],
    private readonly terms: LaunchTerms,
    private readonly launcher: Launcher,
  ) {
    const { commands, keys, timeoutMs } = terms.request;
    const node = site.self().node.split(".")[0]!;
    this.id = `${node.replace(/[^\w-]/g, "_").slice(0, 64)}-${randomBytes(5).toString("hex")}`;
    this.ended = new Promise((resolve) => (this.resolveEnded = resolve));
    const pairs = Object.entries(keys).map(([key, value]) => ({ key, value }));
    this.first = this.add(commands, pairs, terms.fromDpu);
    this.spawned = this.first.then((job) => job.spawned);
    if (timeoutMs === 0) return;
    const late = endWith(STATUS.timedOut, "TIMED_OUT", `the job ran past its timeout of ${timeoutMs / 1000} s`);
    this.deadline = setTimeout(() => this.fail(late), timeoutMs);
  }

  /** One at a time. Empty ends the input. */
  input(bytes: Uint8Array, taken: () => void): void {
    this.first.then((job) => job.input(bytes, taken), taken);
  }

  signal(signal: string): void {
    for (const job of this.jobs.values()) job.signal(signal);
  }

  /** The first failure is the job's. */
  fail(end: JobEnd): void {
    if (this.failure || this.over) return;
    this.failure = end;
    for (const job of [...this.jobs.values()]) job.stop(end);
  }

  /** As `fail`, and does not wait long for a launcher that has stopped reading. */
  kill(end: JobEnd): void {
    this.fail(end);
    if (!this.over) this.patience ??= setTimeout(() => this.dropOutput(), GRACE_MS + 1000);
  }

  dropOutput(): void {
    this.dropping = true;
    for (const passed of this.unread) passed();
  }

  output(pieces: OutputPiece[], passed: () => void): void {
    if (this.dropping) return passed();
    const once = (): void => void (this.unread.delete(once) && passed());
    this.unread.add(once);
    this.launcher.output(pieces, once);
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
    const { names, findJob } = this.terms;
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
        return this.spawn(job, rank, body.spawn, fromDpu || job.terms.fromDpu).catch((error) => {
          // PMI can tell the program only that it failed.
          const data = Buffer.from(`${printable(`offramp: cannot spawn: ${messageOf(error)}`)}\n`);
          const piece = { spawn: job.terms.plan.spawn, rank, stderr: true, data };
          return new Promise((_, reject) => this.output([piece], () => reject(error as Error)));
        });
      default:
        throw new OfframpError("INVALID_ARGUMENT", "the head does not know this PMI request");
    }
  }

  /** A child starts where the rank that asked did, with its variables. */
  private async spawn(parent: Job, rank: number, { commands, keys }: ChildJob, fromDpu: boolean): Promise<string> {
    const { plan } = parent.terms;
    const { environment, info } = plan.commands[appnumsOf(plan)[rank]!]!;
    if (commands.length * weighVariables(environment) > MAX_REQUEST_BYTES) {
      throw exhausted(`a spawn's commands may take ${formatBytes(MAX_REQUEST_BYTES)} at most, with their variables`);
    }
    const heirs = commands.map((command) => {
      const { wdir = "" } = command.info;
      const folder = posix.isAbsolute(wdir) || !info.wdir ? wdir : posix.join(info.wdir, wdir);
      return { ...command, environment, info: { ...command.info, wdir: folder } };
    });
    checkCommands(heirs);
    const { job, failure } = await (await this.add(heirs, keys, fromDpu, parent)).spawned;
    if (failure) throw fromFailure(failure);
    return job;
  }

  private async add(asked: JobCommand[], keys: KeyValue[], fromDpu: boolean, parent?: Job): Promise<Job> {
    const { user, request, hosts } = this.terms;
    this.living++;
    try {
      const { processes, nodes } = place(await hosts.demands(asked));
      if (this.failure?.failure) throw fromFailure(this.failure.failure);
      const spawn = this.spawns++;
      const commands = asked.map((command, index) => ({ ...command, processes: processes[index]! }));
      const record = {
        id: parent ? `${this.id}.${spawn}` : this.id,
        user,
        parent: parent?.terms.record.id ?? "",
        head: this.site.self().name,
        startedMs: Date.now(),
        commands: commands.map((each) => [each.program, ...each.arguments].join(" ").slice(0, MAX_TEXT_LENGTH)),
        machines: [],
      };
      // One process has no other's lines to run into, and its prompts should show.
      const alone = !parent && processes.length === 1 && processes[0] === 1;
      const plan = {
        ...{ commands, keys, spawn, environment: request.environment, universeSize: hosts.slots },
        ...{ unbuffered: request.unbuffered || alone, input: !parent && this.launcher.input },
      };
      const job = new Job({ record, plan, nodes, fromDpu }, this);
      this.jobs.set(record.id, job);
      void job.done.then(() => {
        this.jobs.delete(record.id);
        if (!parent && job.refusal) this.failure = job.refusal;
        this.leave();
      });
      return job;
    } catch (error) {
      if (!parent) this.failure ??= { status: STATUS.failure, failure: toFailure(error) };
      this.leave();
      throw error;
    }
  }

  private leave(): void {
    if (--this.living > 0) return;
    this.over = true;
    clearTimeout(this.deadline);
    clearTimeout(this.patience);
    this.terms.names.forget(this);
    this.resolveEnded(this.failure ?? { status: 0 });
  }
}
