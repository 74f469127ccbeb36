// The table of algorithms, and the choice among them. docs/contributors/algorithms.md says which one runs when.
// docs/contributors/extending.md has the steps for adding one.
import { Collective } from "../../common/api.js";
import { nameOf } from "../../common/names.js";
import { OfframpError } from "../../common/errors.js";
import { printable } from "../platform/text.js";
import { type Call, callOf, type SharedFacts } from "./call.js";
import { directReduceScatter, directAllgather } from "./algorithms/direct.js";
import * as eager from "./algorithms/eager.js";
import { pairwise } from "./algorithms/pairwise.js";
import { exscan, reduceInRankOrder, scan } from "./algorithms/prefix.js";
import { rankOrderReduceScatter } from "./algorithms/rank-order.js";
import { recursiveDoubling } from "./algorithms/recursive-doubling.js";
import { ringReduceScatter, ringAllgather } from "./algorithms/ring.js";
import type { Passes, Problem, Schedule } from "./schedule.js";
import { allgather, allreduce, reduceScatter } from "./phases.js";
import { stripesIfFullyConnected } from "./stripes.js";
import { binomial, broadcast, chain, reduce } from "./algorithms/trees.js";

/** `whyUnsupported` and `isPreferred` see only the SharedFacts, so every engine makes the same choice. */
interface Algorithm {
  readonly name: string;
  /** Shown beside the name when a forced algorithm is refused. */
  readonly bestFor: string;
  /** Returns the reason if the algorithm cannot run this call. */
  readonly whyUnsupported?: (facts: SharedFacts) => string | undefined;
  /** Whether to choose this algorithm over those later in the list. The default is true. */
  readonly isPreferred?: (facts: SharedFacts) => boolean;
  readonly schedule: (call: Call) => Schedule;
}

/** Up to this many bytes per engine, latency matters more than bandwidth. */
const MEDIUM_BYTES_PER_ENGINE = 64 * 1024;
/** With more engines than this, a connection to each costs more than the hops of a ring. */
const FEW_ENGINES = 8;

const isMedium = ({ signature, partialBytes, engines }: SharedFacts): boolean =>
  signature.count * partialBytes <= engines * MEDIUM_BYTES_PER_ENGINE;

const hasFewEngines = ({ engines }: SharedFacts): boolean => engines <= FEW_ENGINES;

/** Whether a binomial tree is at least as fast as a chain, counting time in transfers of one chunk. */
function isShort({ signature, chunkCount, engines }: SharedFacts): boolean {
  const chunks = Math.ceil(signature.count / chunkCount);
  return chunks * Math.ceil(Math.log2(engines)) <= chunks + engines - 2;
}

const unlessReproducible = ({ signature }: SharedFacts): string | undefined =>
  signature.reproducible ? "it does not reduce in rank order, as a reproducible call must" : undefined;

function chunked(passes: (call: Call) => Passes): Algorithm["schedule"] {
  return (call) => ({ kind: "chunked", stripes: call.stripes, passes: passes(call) });
}

/** For an algorithm in which an engine may connect to every other engine. It may get fewer stripes. */
function fullyConnected(passes: (call: Call) => Passes): Algorithm["schedule"] {
  return (call) => chunked(passes)({ ...call, stripes: stripesIfFullyConnected(call) });
}

function alwaysEager(algorithm: eager.Eager): Algorithm {
  return { name: "eager", bestFor: "small buffers", schedule: (call) => eager.eagerSchedule(call, algorithm) };
}

function eagerIfSmall(algorithm: eager.Eager): Algorithm {
  const whyUnsupported = (facts: SharedFacts): string | undefined => {
    if (facts.signature.pairwise) return "it needs blocks of one size";
    const [bytes, limit] = [algorithm.bytes(facts), facts.tuning.eagerBytes];
    return bytes > limit ? `its ${bytes} bytes from all engines are more than eager_bytes, ${limit}` : undefined;
  };
  return { ...alwaysEager(algorithm), whyUnsupported };
}

// These names mean the same in every collective that lists them.
const DIRECT = { name: "direct", bestFor: "large buffers on a few engines", isPreferred: hasFewEngines };
const RING = { name: "ring", bestFor: "large buffers on many engines" };
const RANK_ORDER = { name: "rank-order", bestFor: "reproducible results" };
const TREE = { name: "tree", bestFor: "a few chunks", isPreferred: isShort };
const CHAIN = { name: "chain", bestFor: "many chunks" };
const PAIRWISE = { name: "pairwise", bestFor: "blocks of any size", schedule: fullyConnected(pairwise) };

/** Each list is in order of preference, and its last algorithm can run any call. */
const ALGORITHMS: Partial<Record<Collective, readonly Algorithm[]>> = {
  [Collective.BARRIER]: [alwaysEager(eager.barrier)],
  [Collective.SPLIT]: [alwaysEager(eager.allgather)],
  [Collective.ALLREDUCE]: [
    eagerIfSmall(eager.allreduce),
    {
      name: "recursive-doubling",
      bestFor: "medium buffers",
      whyUnsupported: unlessReproducible,
      isPreferred: isMedium,
      schedule: chunked(recursiveDoubling),
    },
    {
      ...DIRECT,
      whyUnsupported: unlessReproducible,
      schedule: fullyConnected((call) => allreduce(call, directReduceScatter, directAllgather)),
    },
    {
      ...RING,
      whyUnsupported: unlessReproducible,
      schedule: chunked((call) => allreduce(call, ringReduceScatter, ringAllgather)),
    },
    { ...RANK_ORDER, schedule: fullyConnected((call) => allreduce(call, rankOrderReduceScatter, directAllgather)) },
  ],
  [Collective.REDUCE_SCATTER]: [
    eagerIfSmall(eager.reduceScatter),
    {
      ...DIRECT,
      whyUnsupported: unlessReproducible,
      schedule: fullyConnected((call) => reduceScatter(call, directReduceScatter)),
    },
    {
      ...RING,
      whyUnsupported: unlessReproducible,
      schedule: chunked((call) => reduceScatter(call, ringReduceScatter)),
    },
    { ...RANK_ORDER, schedule: fullyConnected((call) => reduceScatter(call, rankOrderReduceScatter)) },
  ],
  [Collective.ALLGATHER]: [
    eagerIfSmall(eager.allgather),
    { ...DIRECT, schedule: fullyConnected((call) => allgather(call, directAllgather)) },
    { ...RING, schedule: chunked((call) => allgather(call, ringAllgather)) },
  ],
  [Collective.BROADCAST]: [
    eagerIfSmall(eager.broadcast),
    { ...TREE, schedule: chunked((call) => broadcast(call, binomial)) },
    { ...CHAIN, schedule: chunked((call) => broadcast(call, chain)) },
  ],
  [Collective.REDUCE]: [
    eagerIfSmall(eager.reduce),
    { ...TREE, whyUnsupported: unlessReproducible, schedule: chunked((call) => reduce(call, binomial)) },
    { ...CHAIN, whyUnsupported: unlessReproducible, schedule: chunked((call) => reduce(call, chain)) },
    { ...RANK_ORDER, schedule: chunked(reduceInRankOrder) },
  ],
  [Collective.SCAN]: [eagerIfSmall(eager.prefix), { ...CHAIN, schedule: chunked(scan) }],
  [Collective.EXSCAN]: [eagerIfSmall(eager.prefix), { ...CHAIN, schedule: chunked(exscan) }],
  [Collective.ALLTOALL]: [eagerIfSmall(eager.alltoall), PAIRWISE],
  [Collective.GATHER]: [PAIRWISE],
  [Collective.SCATTER]: [PAIRWISE],
};

/** The names that a caller may force for a collective. Some of them cannot run every call. */
export function algorithmNames(collective: Collective): string[] {
  return (ALGORITHMS[collective] ?? []).map(({ name }) => name);
}

function choose(facts: SharedFacts): Algorithm {
  const { collective, algorithm: forced } = facts.signature;
  const listed = ALGORITHMS[collective] ?? [];
  const applies = ({ whyUnsupported }: Algorithm): boolean => whyUnsupported?.(facts) === undefined;
  const chosen = listed.find((it) => (forced ? it.name === forced : (it.isPreferred?.(facts) ?? true)) && applies(it));
  if (chosen) return chosen;

  const what = nameOf(Collective, collective);
  if (listed.length === 0) throw new OfframpError("INVALID_ARGUMENT", `${what} is not a collective with algorithms`);
  const reason = listed.find(({ name }) => name === forced)?.whyUnsupported?.(facts);
  const cause = reason
    ? `algorithm "${forced}" cannot do this ${what}: ${reason}`
    : `${what} has no algorithm "${printable(forced)}"`;
  const choices = listed.filter(applies).map(({ name, bestFor }) => `${name} (for ${bestFor})`);
  throw new OfframpError("INVALID_ARGUMENT", `${cause}; leave it unset, or use one of: ${choices.join(", ")}`);
}

/**
 * Returns this engine's schedule for a call, using the algorithm that the signature names, or else the preferred one.
 * Throws INVALID_ARGUMENT on every engine if the named algorithm is unknown or cannot run the call.
 */
export function scheduleFor(problem: Problem): { algorithm: string; schedule: Schedule } {
  const call = callOf(problem);
  const { name, schedule } = choose(call);
  return { algorithm: name, schedule: schedule(call) };
}
