// One user's jobs at this agent, with their quotas and the recent results.
import { createHash } from "node:crypto";
import { invalid } from "../../common/errors.js";
import type { SpawnRequest, SpawnResponse, WaitJobResponse } from "../../common/api.js";
import { quoted } from "../platform/text.js";
import type { Subtree } from "./subtree.js";
import type { Launch } from "./launch.js";
import { MAX_JOBS, MAX_PROCESSES, MAX_REMEMBERED, REMEMBERED_MS, exhausted } from "./limits.js";
import { Names } from "./names.js";
import type { OutputTail } from "./output-tail.js";
import { sum } from "./placement.js";

/** Maps are sorted first, because clients write their entries in any order. */
function digestOf(request: SpawnRequest): string {
  const sorted = (_: string, value: unknown): unknown =>
    value?.constructor === Object ? Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)) : value;
  return createHash("sha256").update(JSON.stringify(request, sorted)).digest("base64");
}

export class UserJobs {
  readonly names = new Names();
  readonly subtrees = new Set<Subtree>();
  /** The running launches that this agent heads, by id. */
  readonly launches = new Map<string, Launch>();
  /** The result of each launch, kept for a while after it ends. */
  readonly outcomes = new Map<string, Promise<WaitJobResponse>>();
  private readonly requests = new Map<string, { digest: string; spawned: Promise<SpawnResponse> }>();
  /** Each function drops one ended job's result. The oldest is first. */
  private readonly expiries = new Set<() => void>();

  constructor(private readonly user: string) {}

  checkQuota(processes: number): void {
    if (this.subtrees.size >= MAX_JOBS || this.launches.size > MAX_JOBS) {
      throw exhausted(`${this.user} has ${MAX_JOBS} jobs here, which is the limit; end some with \`offramp kill\``);
    }
    if (processes > 0 && processes + sum([...this.subtrees].map((subtree) => subtree.processes)) > MAX_PROCESSES) {
      throw exhausted(`${this.user} may run at most ${MAX_PROCESSES} processes on one machine`);
    }
  }

  /** If this request repeats an earlier one, returns that one's response. */
  repeated(request: SpawnRequest): Promise<SpawnResponse> | undefined {
    const earlier = this.requests.get(request.requestId);
    if (!earlier || earlier.digest === digestOf(request)) return earlier?.spawned;
    throw invalid(`the request_id ${quoted(request.requestId)} was used for another request; make up a new one`);
  }

  /** `spawn` is given for a job from the Spawn RPC. */
  enter(launch: Launch, spawn?: { request: SpawnRequest; tail: OutputTail }): void {
    const { id, spawned, ended } = launch;
    const [requestId, pieces = []] = [spawn?.request.requestId, spawn?.tail.pieces];
    if (spawn) this.requests.set(requestId!, { digest: digestOf(spawn.request), spawned });
    this.launches.set(id, launch);
    const outcome = ended.then((end) => {
      this.launches.delete(id);
      this.forgetLater(id, requestId);
      return { end, output: { pieces } };
    });
    this.outcomes.set(id, outcome);
  }

  /** This is a separate method so that its closures do not keep the launch or the request alive. */
  private forgetLater(id: string, requestId: string | undefined): void {
    const forget = (): void => {
      clearTimeout(timer);
      this.expiries.delete(forget);
      this.outcomes.delete(id);
      if (requestId !== undefined) this.requests.delete(requestId);
    };
    const timer = setTimeout(forget, REMEMBERED_MS).unref();
    const [oldest] = this.expiries.add(forget);
    if (this.expiries.size > MAX_REMEMBERED) oldest!();
  }
}
