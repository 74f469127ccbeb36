// Persistent collectives. A plan is a call whose arguments are checked once and saved.
import type { Collective } from "../../common/api.js";
import { hasBuffer } from "../../common/calls/collectives.js";
import { COLLECTIVES } from "../../common/calls/gen/tables.js";
import { OfframpError, invalid } from "../../common/errors.js";
import { checkShape, readArguments, show, signalOf, type AnyOptions, type Arguments } from "./arguments.js";
import { resultOf, type Calls } from "./calls.js";
import type { Memory } from "./memory.js";
import type { Plan, TypedArray } from "./types.js";

const PLANNABLE = new Map<string, Collective>(
  Object.entries(COLLECTIVES)
    .filter(([, traits]) => traits.scope === "group" && hasBuffer(traits))
    .map(([name, { number }]) => [name, number]),
);

const busy = (): OfframpError => new OfframpError("FAILED_PRECONDITION", "the plan is running; wait for it first");

export class Plans {
  /** Maps each live plan to the function that releases its arrays. */
  private readonly held = new Map<Arguments, () => void>();

  constructor(
    private readonly calls: Calls,
    private readonly memory: Memory,
  ) {}

  add(name: string, buffer: TypedArray, options: AnyOptions = {}): Plan {
    const { calls } = this;
    calls.checkMember();
    const collective = PLANNABLE.get(name);
    if (collective === undefined) throw invalid(`cannot plan ${show(name)}; only ${[...PLANNABLE.keys()].join(", ")}`);
    const args = readArguments(collective, buffer, options);
    if (options.signal) throw invalid("a plan takes no signal; pass one to each start");
    checkShape(args, calls);
    const releases = [args.buffer, args.into].flatMap((bytes) => (bytes ? this.memory.retain(bytes.buffer) : []));
    this.held.set(args, () => releases.forEach((release) => release()));
    return this.handleOf(args);
  }

  /** Frees every plan, once the rank has left. */
  forget(): void {
    for (const release of this.held.values()) release();
    this.held.clear();
  }

  private handleOf(args: Arguments): Plan {
    const { calls, held } = this;
    let running = false;

    const start: Plan["start"] = async (options = {}) => {
      calls.checkMember();
      let signal: AbortSignal | undefined;
      try {
        signal = signalOf(options);
        if (!held.has(args)) throw new OfframpError("FAILED_PRECONDITION", "the plan has been freed");
        if (running) throw busy();
      } catch (error) {
        throw calls.refuse(args.call.collective, error);
      }
      running = true;
      try {
        return resultOf(await calls.run(args, signal));
      } finally {
        running = false;
      }
    };

    const free = (): Promise<void> => {
      if (running) return Promise.reject(busy());
      held.get(args)?.();
      held.delete(args);
      return Promise.resolve();
    };

    return { start, free, [Symbol.asyncDispose]: free };
  }
}
