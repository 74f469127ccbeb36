// Runs chunked schedules in bounded memory. Jobs start their passes in order, and `window` passes run at once. The
// buffers belong to one group, so a group that waits holds up no other.
import type { Tuning } from "../../proto/internal.js";
import { Region } from "../memory/region.js";
import { SLOTS_PER_PASS, type Pass } from "../schedules/schedule.js";
import { PassRun, Slots, type PassContext } from "./pass.js";
import type { Transfers } from "./transfers.js";

/** How long staging buffers are kept after the last job. */
const IDLE_MS = 10_000;

export interface Work extends Omit<PassContext, "stopped"> {
  readonly passes: Iterable<Pass>;
  /** Called when its turn has come and it has a buffer. */
  readonly started?: () => void;
  readonly finished: () => void;
}

class Job implements PassContext {
  readonly flow;
  readonly matched;
  readonly signature;
  readonly sources;
  readonly targets;
  stopped = false;
  running = 0;
  private passes: Iterator<Pass> | undefined;
  /** Messages so far, by peer. */
  private readonly counts = { send: new Map<number, number>(), receive: new Map<number, number>() };
  exhausted = false;

  constructor(readonly work: Work) {
    ({
      flow: this.flow,
      matched: this.matched,
      signature: this.signature,
      sources: this.sources,
      targets: this.targets,
    } = work);
  }

  /** Messages are numbered here, in schedule order, because passes then overtake each other. */
  nextPass(): { steps: Pass; messages: number[] } | undefined {
    if (!this.passes) this.work.started?.();
    const next = (this.passes ??= this.work.passes[Symbol.iterator]()).next();
    if (next.done) return void (this.exhausted = true);
    const messages = next.value.map((step) => {
      if (step.kind !== "send" && step.kind !== "receive") return 0;
      const message = this.counts[step.kind].get(step.peer) ?? 0;
      this.counts[step.kind].set(step.peer, message + 1);
      return message;
    });
    return { steps: next.value, messages };
  }
}

export class Executor {
  /** Unfinished, oldest first. */
  private readonly jobs = new Set<Job>();
  /** Those with passes yet to start. */
  private queue: Job[] = [];
  private staging: Region | undefined;
  private free: Slots[] = [];
  private filling = false;
  private resume: NodeJS.Immediate | undefined;
  private idle: NodeJS.Timeout | undefined;

  constructor(
    private readonly tuning: Tuning,
    private readonly transfers: Transfers,
    /** Must end the group. */
    private readonly failed: (error: unknown) => void,
  ) {}

  run(work: Work): void {
    const job = new Job(work);
    this.jobs.add(job);
    this.queue.push(job);
    this.fill();
  }

  /** Stops the jobs from that flow on. Their buffers are never reused, as a peer may still write to them. */
  stopFrom(flow: number): void {
    for (const job of this.jobs) job.stopped ||= job.flow >= flow;
    this.queue = this.queue.filter((job) => !job.stopped);
  }

  close(): void {
    this.stopFrom(0);
    clearImmediate(this.resume);
    clearTimeout(this.idle);
    this.releaseStaging();
  }

  /** Starts a window of passes at most: those that never wait would otherwise keep the event loop to themselves. */
  private fill(): void {
    if (this.filling) return;
    this.filling = true;
    try {
      for (let started = 0; this.queue.length > 0 && (this.free.length > 0 || !this.staging); started++) {
        if (started < this.tuning.window) this.startPass(this.queue[0]!);
        else return void (this.resume ??= setImmediate(this.resumeFilling));
      }
    } catch (error) {
      this.failed(error);
    } finally {
      this.filling = false;
    }
  }

  private readonly resumeFilling = (): void => {
    this.resume = undefined;
    this.fill();
  };

  private startPass(job: Job): void {
    const pass = job.nextPass();
    if (!pass) {
      this.queue.shift();
      return this.finishIfDone(job);
    }
    if (!this.staging) this.makeStaging();
    // The most recently used slots are the likeliest to be in cache.
    const slots = this.free.pop()!;
    job.running++;
    const finished = (): void => {
      job.running--;
      this.free.push(slots);
      this.finishIfDone(job);
      this.fill();
    };
    new PassRun(pass.steps, pass.messages, slots, job, this.transfers, { finished, failed: this.failed }).advance();
  }

  private finishIfDone(job: Job): void {
    if (!job.exhausted || job.running > 0) return;
    this.jobs.delete(job);
    this.idle?.refresh();
    this.idle ??= setTimeout(() => this.jobs.size === 0 && this.releaseStaging(), IDLE_MS).unref();
    job.work.finished();
  }

  private makeStaging(): void {
    const { window, chunkBytes } = this.tuning;
    const passBytes = SLOTS_PER_PASS * chunkBytes;
    const region = (this.staging = Region.createPrivate(window * passBytes));
    this.free = Array.from({ length: window }, (_, pass) => new Slots(region, pass * passBytes, chunkBytes));
  }

  private releaseStaging(): void {
    this.staging?.release();
    this.staging = undefined;
    this.free = [];
  }
}
