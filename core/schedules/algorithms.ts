// The table of algorithms, and the choice among them. docs/contributors/algorithms.md describes both to users.
import { Collective } from "../../common/api.js";
import { nameOf } from "../../common/calls/elements.js";
import { OfframpError } from "../../common/errors.js";
import { printable } from "../platform/text.js";
import { type Call, callOf, type Shape } from "./call.js";
import { directReduceScatter, directAllgather } from "./direct.js";
import * as small from "./eager.js";
import { pairwise } from "./pairwise.js";
import { exscan, reduceInRankOrder, scan } from "./prefix.js";
import { rankOrderReduceScatter } from "./rank-order.js";
import { recursiveDoubling } from "./recursive-doubling.js";
import { ringReduceScatter, ringAllgather } from "./ring.js";
import type { Plan, Problem, Schedule } from "./schedule.js";
import { allgather, allreduce, reduceScatter } from "./phases.js";
import { stripesToAll } from "./stripes.js";
import { binomial, broadcast, chain, reduce } from "./trees.js";

/** `obstacle` and `isBest` see only what all engines know alike, so all engines choose alike. */
interface Algorithm {
  readonly name: string;
  readonly suits: string;
  /** Why it cannot do this call, if it cannot. */
  readonly obstacle?: (shape: Shape) => string | undefined;
  /** Whether to take it rather than one further down. By default it is taken whenever it can do the call. */
  readonly isBest?: (shape: Shape) => boolean;
  readonly plan: (call: Call) => Schedule;
}

/** Up to this much of the vector for each engine, a message costs more than its bytes do. */
const MEDIUM_BYTES_PER_ENGINE = 64 * 1024;
/** Beyond this, a connection to every engine costs more than the hops of a ring. */
const FEW_ENGINES = 8;

const isMedium = ({ signature, partialBytes, engines }: Shape): boolean =>
  signature.count * partialBytes <= engines * MEDIUM_BYTES_PER_ENGINE;

const hasFewEngines = ({ engines }: Shape): boolean => engines <= FEW_ENGINES;

/** Compares the time of a binomial tree with that of a chain, in transfers of one chunk. */
function isShort({ signature, chunkCount, engines }: Shape): boolean {
  const chunks = Math.ceil(signature.count / chunkCount);
  return chunks * Math.ceil(Math.log2(engines)) <= chunks + engines - 2;
}

const reorders = ({ signature }: Shape): string | undefined =>
  signature.reproducible ? "it does not reduce in rank order, as a reproducible call must" : undefined;

function chunked(plan: (call: Call) => Plan): Algorithm["plan"] {
  return (call) => ({ kind: "chunked", stripes: call.stripes, passes: plan(call) });
}

/** For an algorithm in which an engine may meet every other. */
function toAll(plan: (call: Call) => Plan): Algorithm["plan"] {
  return (call) => chunked(plan)({ ...call, stripes: stripesToAll(call) });
}

function alwaysEager(eager: small.Eager): Algorithm {
  return { name: "eager", suits: "small buffers", plan: (call) => small.eagerSchedule(call, eager) };
}

function eager(eager: small.Eager): Algorithm {
  const obstacle = (shape: Shape): string | undefined => {
    if (shape.signature.pairwise) return "it needs blocks of one size";
    const [bytes, limit] = [eager.bytes(shape), shape.tuning.eagerBytes];
    return bytes > limit ? `its ${bytes} bytes from all engines are more than eager_bytes, ${limit}` : undefined;
  };
  return { ...alwaysEager(eager), obstacle };
}

// Names that serve several collectives mean the same in each.
const DIRECT = { name: "direct", suits: "large buffers on a few engines", isBest: hasFewEngines };
const RING = { name: "ring", suits: "large buffers on many engines" };
const RANK_ORDER = { name: "rank-order", suits: "reproducible results" };
const TREE = { name: "tree", suits: "a few chunks", isBest: isShort };
const CHAIN = { name: "chain", suits: "many chunks" };
const PAIRWISE = { name: "pairwise", suits: "blocks of any size", plan: toAll(pairwise) };

/** In order of preference. The last of each list can do any call. */
const ALGORITHMS: Partial<Record<Collective, readonly Algorithm[]>> = {
  [Collective.BARRIER]: [alwaysEager(small.barrier)],
  [Collective.SPLIT]: [alwaysEager(small.allgather)],
  [Collective.ALLREDUCE]: [
    eager(small.allreduce),
    {
      name: "recursive-doubling",
      suits: "medium buffers",
      obstacle: reorders,
      isBest: isMedium,
      plan: chunked(recursiveDoubling),
    },
    { ...DIRECT, obstacle: reorders, plan: toAll((call) => allreduce(call, directReduceScatter, directAllgather)) },
    { ...RING, obstacle: reorders, plan: chunked((call) => allreduce(call, ringReduceScatter, ringAllgather)) },
    { ...RANK_ORDER, plan: toAll((call) => allreduce(call, rankOrderReduceScatter, directAllgather)) },
  ],
  [Collective.REDUCE_SCATTER]: [
    eager(small.reduceScatter),
    { ...DIRECT, obstacle: reorders, plan: toAll((call) => reduceScatter(call, directReduceScatter)) },
    { ...RING, obstacle: reorders, plan: chunked((call) => reduceScatter(call, ringReduceScatter)) },
    { ...RANK_ORDER, plan: toAll((call) => reduceScatter(call, rankOrderReduceScatter)) },
  ],
  [Collective.ALLGATHER]: [
    eager(small.allgather),
    { ...DIRECT, plan: toAll((call) => allgather(call, directAllgather)) },
    { ...RING, plan: chunked((call) => allgather(call, ringAllgather)) },
  ],
  [Collective.BROADCAST]: [
    eager(small.broadcast),
    { ...TREE, plan: chunked((call) => broadcast(call, binomial)) },
    { ...CHAIN, plan: chunked((call) => broadcast(call, chain)) },
  ],
  [Collective.REDUCE]: [
    eager(small.reduce),
    { ...TREE, obstacle: reorders, plan: chunked((call) => reduce(call, binomial)) },
    { ...CHAIN, obstacle: reorders, plan: chunked((call) => reduce(call, chain)) },
    { ...RANK_ORDER, plan: chunked(reduceInRankOrder) },
  ],
  [Collective.SCAN]: [eager(small.prefix), { ...CHAIN, plan: chunked(scan) }],
  [Collective.EXSCAN]: [eager(small.prefix), { ...CHAIN, plan: chunked(exscan) }],
  [Collective.ALLTOALL]: [eager(small.alltoall), PAIRWISE],
  [Collective.GATHER]: [PAIRWISE],
  [Collective.SCATTER]: [PAIRWISE],
};

/** The names that may be forced for a collective. Not each can do every call. */
export function algorithmNames(collective: Collective): string[] {
  return (ALGORITHMS[collective] ?? []).map(({ name }) => name);
}

function choose(shape: Shape): Algorithm {
  const { collective, algorithm: forced } = shape.signature;
  const listed = ALGORITHMS[collective] ?? [];
  const applies = ({ obstacle }: Algorithm): boolean => obstacle?.(shape) === undefined;
  const chosen = listed.find((it) => (forced ? it.name === forced : (it.isBest?.(shape) ?? true)) && applies(it));
  if (chosen) return chosen;

  const what = nameOf(Collective, collective);
  if (listed.length === 0) throw new OfframpError("INVALID_ARGUMENT", `${what} is not a collective with algorithms`);
  const obstacle = listed.find(({ name }) => name === forced)?.obstacle?.(shape);
  const cause = obstacle
    ? `algorithm "${forced}" cannot do this ${what}: ${obstacle}`
    : `${what} has no algorithm "${printable(forced)}"`;
  const choices = listed.filter(applies).map(({ name, suits }) => `${name} (for ${suits})`);
  throw new OfframpError("INVALID_ARGUMENT", `${cause}; leave it unset, or use one of: ${choices.join(", ")}`);
}

/**
 * What this engine does for a call, by the algorithm that its signature names or else the one that suits it. Throws
 * INVALID_ARGUMENT if the named one is unknown or cannot do the call. All engines of a call choose, or throw, alike.
 */
export function scheduleFor(problem: Problem): { algorithm: string; schedule: Schedule } {
  const call = callOf(problem);
  const { name, plan } = choose(call);
  return { algorithm: name, schedule: plan(call) };
}
