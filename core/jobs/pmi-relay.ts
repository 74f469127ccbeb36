// Implements PmiJob for one machine's PMI server. Fences, and requests that only the head can answer, go up the tree.
import { JobCommand, type JobEnd, type JobRecord } from "../../common/api.js";
import { fromFailure, invalid } from "../../common/errors.js";
import type { JobPlan, KeyValue, PmiAnswer, PmiQuestion } from "../../common/agents/internal.js";
import { formatBytes } from "../../common/units.js";
import { STATUS, endBy, endWith } from "./ends.js";
import { Keys } from "./keys.js";
import { MAX_REQUEST_BYTES } from "./limits.js";
import type { PmiJob, SpawnRequest } from "./pmi/job.js";
import type { Report } from "./context.js";

export interface RelayHost {
  /** Returns text such as "rank 3 on node1". */
  describe(rank: number): string;
  report(report: Report): void;
  /**
   * `closing` is a rank that closed its socket and may be crashing. The failure then waits briefly for its exit status.
   */
  fail(end: JobEnd, closing?: number): void;
}

export class PmiRelay implements PmiJob {
  readonly id: string;
  readonly parentId?: string;
  readonly machines: number[] = [];
  readonly universeSize?: number;
  private readonly keys = new Keys();
  private readonly puts = new Keys();
  private inFence: (() => void)[] = [];
  private readonly questions = new Map<number, (answer: PmiAnswer) => void>();

  constructor(
    job: JobRecord,
    plan: JobPlan,
    private readonly localRanks: number,
    private readonly host: RelayHost,
  ) {
    this.id = job.id;
    this.parentId = job.parent || undefined;
    this.universeSize = plan.universeSize || undefined;
    for (const [index, { ranks }] of plan.machines.entries()) for (const rank of ranks) this.machines[rank] = index;
    this.keys.add(plan.keys);
  }

  put(rank: number, key: string, value: string): void {
    try {
      for (const keys of [this.keys, this.puts]) keys.add([{ key, value }]);
    } catch (error) {
      this.host.fail(endBy(error, [rank], this.host.describe(rank)));
      throw error;
    }
  }

  get(rank: number, key: string, job: string): string | undefined | Promise<string | undefined> {
    return job === this.id ? this.keys.get(key) : this.ask(rank, { $case: "get", get: { job, key } });
  }

  fence(): Promise<void> {
    return new Promise((resolve) => {
      const entered = this.inFence.push(resolve);
      if (entered === 1) this.host.report({ $case: "fencing", fencing: {} });
      if (entered === this.localRanks) this.host.report({ $case: "fenced", fenced: { pairs: this.puts.take() } });
    });
  }

  release(pairs: readonly KeyValue[]): void {
    this.keys.add(pairs);
    const released = this.inFence;
    this.inFence = [];
    for (const resolve of released) resolve();
  }

  async publish(rank: number, key: string, value: string): Promise<boolean> {
    return (await this.ask(rank, { $case: "publish", publish: { key, value } })) !== undefined;
  }

  async unpublish(rank: number, name: string): Promise<boolean> {
    return (await this.ask(rank, { $case: "unpublish", unpublish: name })) !== undefined;
  }

  lookup(rank: number, name: string): Promise<string | undefined> {
    return this.ask(rank, { $case: "lookup", lookup: name });
  }

  async spawn(rank: number, request: SpawnRequest): Promise<string> {
    if (Buffer.byteLength(JSON.stringify(request)) > MAX_REQUEST_BYTES) {
      throw invalid(`a spawn may take ${formatBytes(MAX_REQUEST_BYTES)} at most`);
    }
    // Commands with no processes are dropped, because in the Jobs service 0 means one process for each slot.
    const wanted = request.commands.filter(({ processes }) => processes > 0);
    const commands = wanted.map(({ program, args, processes, info }) =>
      JobCommand.fromPartial({
        program,
        arguments: [...args],
        processes: Math.min(processes, 2 ** 31),
        info: Object.fromEntries(info),
      }),
    );
    const keys = request.preput.map(([key, value]) => ({ key, value }));
    return (await this.ask(rank, { $case: "spawn", spawn: { commands, keys } }))!;
  }

  abort(rank: number, status: number, message: string): void {
    const text = `${this.host.describe(rank)} aborted the job with status ${status}`;
    this.host.fail(endWith(status, "ABORTED", message ? `${text}: ${message.slice(0, 1024)}` : text, [rank]));
  }

  fail(rank: number, fault: "malformed" | "closed", reason: string): void {
    const code = fault === "closed" ? "PEER_LOST" : "INVALID_ARGUMENT";
    this.host.fail(
      endWith(STATUS.failure, code, `${this.host.describe(rank)} ${reason}`, [rank]),
      fault === "closed" ? rank : undefined,
    );
  }

  answer(answer: PmiAnswer): void {
    this.questions.get(answer.rank)?.(answer);
    this.questions.delete(answer.rank);
  }

  private ask(rank: number, body: PmiQuestion["body"]): Promise<string | undefined> {
    return new Promise((resolve, reject) => {
      this.questions.set(rank, ({ value, failure }) => (failure ? reject(fromFailure(failure)) : resolve(value)));
      this.host.report({ $case: "question", question: { rank, fromDpu: false, body } });
    });
  }
}
