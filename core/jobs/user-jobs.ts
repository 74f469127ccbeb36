// What one user has at one agent.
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

/** Clients write a map's entries in any order. */
function digestOf(request: SpawnRequest): string {
  const sorted = (_: string, value: unknown): unknown =>
    value?.constructor === Object ? Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)) : value;
  return createHash("sha256").update(JSON.stringify(request, sorted)).digest("base64");
}

export class UserJobs {
  readonly names = new Names();
  readonly subtrees = new Set<Subtree>();
  /** Those that this agent heads, by id, while they run. */
  readonly launches = new Map<string, Launch>();
  /** The same, and for a while afterwards. */
  readonly outcomes = new Map<string, Promise<WaitJobResponse>>();
  private readonly requests = new Map<string, { digest: string; spawned: Promise<SpawnResponse> }>();
  /** Oldest first. */
  private readonly forgettable = new Set<() => void>();

  constructor(private readonly user: string) {}

  checkRoom(processes: number): void {
    if (this.subtrees.size >= MAX_JOBS || this.launches.size > MAX_JOBS) {
      throw exhausted(`${this.user} has ${MAX_JOBS} jobs here, which is the limit; end some with \`offramp kill\``);
    }
    if (processes > 0 && processes + sum([...this.subtrees].map((subtree) => subtree.processes)) > MAX_PROCESSES) {
      throw exhausted(`${this.user} may run at most ${MAX_PROCESSES} processes on one machine`);
    }
  }

  /** The answer that the same request has had, or is about to. */
  repeated(request: SpawnRequest): Promise<SpawnResponse> | undefined {
    const earlier = this.requests.get(request.requestId);
    if (!earlier || earlier.digest === digestOf(request)) return earlier?.spawned;
    throw invalid(`the request_id ${quoted(request.requestId)} was used for another request; make up a new one`);
  }

  /** `spawn` is for a job from Spawn. */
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

  /** A method of its own, so that its closures hold on to no more than these. */
  private forgetLater(id: string, requestId: string | undefined): void {
    const forget = (): void => {
      clearTimeout(timer);
      this.forgettable.delete(forget);
      this.outcomes.delete(id);
      if (requestId !== undefined) this.requests.delete(requestId);
    };
    const timer = setTimeout(forget, REMEMBERED_MS).unref();
    const [oldest] = this.forgettable.add(forget);
    if (this.forgettable.size > MAX_REMEMBERED) oldest!();
  }
}
