// One membership's persistent collectives.
import { Collective } from "../../proto/api.js";
import { OfframpError, invalid } from "../../proto/errors.js";
import { readArguments, show, signalOf, type AnyOptions } from "./arguments.js";
import { resultOf, type Calls } from "./calls.js";
import type { Cargo } from "./cargo.js";
import type { CollectiveOptions, Plan, TypedArray } from "./types.js";

const COLLECTIVES = new Map(
  Object.entries({
    allreduce: Collective.ALLREDUCE,
    reduce: Collective.REDUCE,
    reduceScatter: Collective.REDUCE_SCATTER,
    scan: Collective.SCAN,
    exscan: Collective.EXSCAN,
    broadcast: Collective.BROADCAST,
    allgather: Collective.ALLGATHER,
    gather: Collective.GATHER,
    scatter: Collective.SCATTER,
    alltoall: Collective.ALLTOALL,
  } satisfies Record<keyof CollectiveOptions, Collective>),
);

const busy = (): OfframpError => new OfframpError("FAILED_PRECONDITION", "the plan is running; wait for it first");

export class Plans {
  /** Of the plans that have not been freed. */
  private readonly cargoes = new Set<Cargo>();

  constructor(private readonly calls: Calls) {}

  async add(name: string, buffer: TypedArray, options: AnyOptions = {}): Promise<Plan> {
    const { calls } = this;
    calls.checkMember();
    const collective = COLLECTIVES.get(name);
    if (collective === undefined)
      throw invalid(`cannot plan ${show(name)}; only ${[...COLLECTIVES.keys()].join(", ")}`);
    const args = readArguments(collective, buffer, options);
    if (options.signal) throw invalid("a plan takes no signal; pass one to each start");
    const plan = calls.session.nextNumber();
    const cargo = calls.cargoOf(args, true);
    try {
      await cargo.upload();
      calls.checkMember();
      await calls.session.ask({ $case: "plan", plan: { plan, call: cargo.call(calls.group, 0) } });
    } catch (error) {
      cargo.release(true);
      throw error;
    }
    this.cargoes.add(cargo);
    return this.handleOf(plan, collective, cargo);
  }

  /** Once the rank has left: the agent has then freed them all. */
  forget(): void {
    for (const cargo of this.cargoes) cargo.release(true);
    this.cargoes.clear();
  }

  private handleOf(plan: number, collective: Collective, cargo: Cargo): Plan {
    const { calls, cargoes } = this;
    const request = (sequence: number) => ({ $case: "start", start: { group: calls.group, sequence, plan } }) as const;
    let running = false;

    const start: Plan["start"] = async (options = {}) => {
      calls.checkMember();
      let signal: AbortSignal | undefined;
      try {
        signal = signalOf(options);
        if (!cargoes.has(cargo)) throw new OfframpError("FAILED_PRECONDITION", "the plan has been freed");
        if (running) throw busy();
      } catch (error) {
        throw calls.refuse(collective, error);
      }
      running = true;
      try {
        return resultOf(await calls.run(collective, cargo, request, signal));
      } finally {
        running = false;
      }
    };

    const free = (): Promise<void> => {
      if (running) return Promise.reject(busy());
      if (cargoes.delete(cargo)) calls.session.tell({ $case: "freePlan", freePlan: { plan } });
      cargo.release(false);
      return Promise.resolve();
    };

    return { start, free, [Symbol.asyncDispose]: free };
  }
}
