// Programs make the same collective on the same arrays step after step. When one comes round again it is quietly
// planned, and from then on only started: the host's CPU goes on waking cold code, so less code is the saving.
import type { CallResult, Collective } from "../../proto/api.js";
import { readArguments, type AnyOptions } from "./arguments.js";
import type { Calls } from "./calls.js";
import type { Cargo } from "./cargo.js";
import type { Memory } from "./memory.js";
import type { Request } from "./session.js";
import type { TypedArray } from "./types.js";

/** Per group: more than the gradient buckets of a large model. */
const MAX_REPEATS = 256;

interface Repeat {
  readonly collective: Collective;
  readonly options: AnyOptions;
  readonly optionCount: number;
  plan?: { readonly id: number; readonly cargo: Cargo; readonly request: (sequence: number) => Request };
  /** The agent has taken the plan. */
  ready: boolean;
  running: boolean;
}

/** Options that are inherited, as a class's getters are, would be missed by a copy and by `matches`. */
export const isPlain = (options: unknown): boolean =>
  Boolean(options) && Object.getPrototypeOf(options) === Object.prototype;

function matches(repeat: Repeat, collective: Collective, options: AnyOptions): boolean {
  let count = 0;
  let key: keyof AnyOptions;
  for (key in options) {
    if (!(key in repeat.options) || repeat.options[key] !== options[key]) return false;
    count++;
  }
  return repeat.collective === collective && count === repeat.optionCount;
}

export class Repeats {
  /** The last collective that succeeded on each array, oldest first. */
  private readonly repeats = new Map<TypedArray, Repeat>();

  constructor(
    private readonly calls: Calls,
    private readonly memory: Memory,
  ) {}

  /** Starts the call if it has a plan. Else returns nothing, and the caller makes it in full. */
  start(collective: Collective, buffer: TypedArray, options: AnyOptions): Promise<CallResult> | undefined {
    const repeat = this.repeats.get(buffer);
    if (!repeat?.ready || repeat.running || !isPlain(options) || !matches(repeat, collective, options))
      return undefined;
    if (!this.isShared(buffer, options)) return void this.drop(buffer);
    const { cargo, request } = repeat.plan!;
    const ended = (): void => {
      repeat.running = false;
      if (this.calls.left) this.drop(buffer);
    };
    repeat.running = true;
    const running = this.calls.run(collective, cargo, request, options.signal);
    running.then(ended, ended);
    return running;
  }

  /** After a call that was made in full has succeeded. `options` must not change afterwards. */
  note(collective: Collective, buffer: TypedArray, options: AnyOptions): void {
    // Counts are arrays, which may have changed by the next call.
    if (options.counts || options.receiveCounts || this.calls.left || !this.isShared(buffer, options)) return;
    const repeat = this.repeats.get(buffer);
    if (repeat && matches(repeat, collective, options)) return void (repeat.plan ?? this.plan(repeat, buffer));
    this.drop(buffer);
    if (this.repeats.size >= MAX_REPEATS) this.drop(this.repeats.keys().next().value!);
    if (this.repeats.has(buffer) || this.repeats.size >= MAX_REPEATS) return;
    this.repeats.set(buffer, {
      collective,
      options,
      optionCount: Object.keys(options).length,
      ready: false,
      running: false,
    });
  }

  /** Lets go of that memory, so that it can be freed; or of all. */
  forget(memory?: ArrayBufferLike): void {
    for (const [buffer, { options }] of this.repeats) {
      if (!memory || memory === buffer.buffer || memory === options.into?.buffer) this.drop(buffer);
    }
  }

  private isShared(buffer: TypedArray, { into }: AnyOptions): boolean {
    return this.memory.isShared(buffer.buffer) && (!into || this.memory.isShared(into.buffer));
  }

  private plan(repeat: Repeat, buffer: TypedArray): void {
    const { calls } = this;
    const id = calls.session.nextNumber();
    const cargo = calls.cargoOf(readArguments(repeat.collective, buffer, repeat.options), true);
    repeat.plan = {
      id,
      cargo,
      request: (sequence) => ({ $case: "start", start: { group: calls.group, sequence, plan: id } }),
    };
    // If the agent refuses it, the call goes on being made in full.
    calls.session.ask({ $case: "plan", plan: { plan: id, call: cargo.call(calls.group, 0) } }).then(
      () => (repeat.ready = true),
      () => {},
    );
  }

  /** Unless it is running. */
  private drop(buffer: TypedArray): void {
    const repeat = this.repeats.get(buffer);
    if (!repeat || repeat.running) return;
    this.repeats.delete(buffer);
    if (!repeat.plan) return;
    this.calls.session.tell({ $case: "freePlan", freePlan: { plan: repeat.plan.id } });
    repeat.plan.cargo.release(false);
  }
}
