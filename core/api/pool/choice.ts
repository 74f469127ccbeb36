// Chooses the DPU whose pool serves a request, on a host that may have several.
import { PoolStatus, type Limit, type SegmentsListResponse } from "../../../common/api.js";
import { OfframpError } from "../../../common/errors.js";
import type { Link } from "../../links/link.js";
import { withTimeout } from "../../links/measure.js";
import { quoted } from "../../platform/text.js";
import { PoolPort, type Key } from "./port.js";

export interface DpuPool {
  readonly id: string;
  readonly name: string;
  /** Unset while the DPU is not paired. */
  readonly link: Link | undefined;
}

export interface DpuPools {
  readonly known: readonly DpuPool[];
  /** The number of cards on the PCI bus. */
  readonly cards: number;
  /** Explains why some cards are not paired. */
  readonly whyNot: () => string;
}

/** Bounds the wait for pool shares, so that a stalled DPU does not delay the rest of ListLimits. */
const SHARES_TIMEOUT_MS = 1000;

const compare = (a: string, b: string): number => Number(a > b) - Number(a < b);

/** Returns the paired DPUs that match `dpu`, sorted by name. Throws if there are none. */
function pairedOf({ known, whyNot }: DpuPools, dpu: string): { name: string; port: PoolPort }[] {
  const matching = known.filter(({ id, name }) => !dpu || id === dpu || name.toLowerCase() === dpu.toLowerCase());
  if (matching.length === 0 && known.length > 0) {
    const names = known.map(({ name }) => name).join(", ");
    throw new OfframpError("INVALID_ARGUMENT", `no DPU called ${quoted(dpu)} has registered here; there is ${names}`);
  }
  const paired = matching
    .toSorted((a, b) => compare(a.name, b.name) || compare(a.id, b.id))
    .flatMap(({ name, link }) => (link ? { name, port: PoolPort.on(link) } : []));
  if (paired.length > 0) return paired;
  throw new OfframpError("UNAVAILABLE", `the pool is on a DPU, and that is not paired: ${whyNot()}`);
}

/** A card that is not paired appears as a pool with an error. */
export async function listPools(dpus: DpuPools, dpu: string, user: string): Promise<SegmentsListResponse> {
  const replies = await Promise.all(pairedOf(dpus, dpu).map(({ port }) => port.list({ user, name: "" })));
  const pools = replies.flatMap(({ status }) => status ?? []);
  const unpaired = dpus.known.filter(({ link }) => !link);
  for (let absent = 0; !dpu && absent < dpus.cards - replies.length; absent++) {
    pools.push(PoolStatus.create({ dpu: unpaired[absent]?.name, error: "a card of this host is not paired" }));
  }
  const segments = replies.flatMap(({ segments }) =>
    segments.sort((a, b) => compare(a.user, b.user) || compare(a.name, b.name)),
  );
  return { pools, segments };
}

/** Lists the space that `user` holds in each pool that answers. An empty `user` means all users. */
export async function listShares({ known }: DpuPools, user: string): Promise<Limit[]> {
  const asked = known.flatMap(({ link }) =>
    link ? withTimeout(SHARES_TIMEOUT_MS, PoolPort.on(link).list({ user, name: "" })) : [],
  );
  return (await Promise.allSettled(asked))
    .flatMap((outcome) => (outcome.status === "fulfilled" ? (outcome.value.status ?? []) : []))
    .flatMap(({ dpu, shareBytes: limit, usage }) =>
      usage.map(({ user, usedBytes: used }) => ({ name: "pool.share_bytes", user, used, limit, dpu })),
    );
}

/** Returns the pool that holds the segment, or else the first pool. Throws if an unpaired card might hold it. */
export async function choosePool(dpus: DpuPools, dpu: string, key: Key): Promise<PoolPort> {
  const paired = pairedOf(dpus, dpu);
  const remedy = "name the DPU, by its name or its id";
  if (!dpu && paired.length < dpus.cards) {
    const state = `only ${paired.length} of this host's ${dpus.cards} cards are paired`;
    throw new OfframpError("UNAVAILABLE", `${state}, and another may hold ${quoted(key.name)}; wait, or ${remedy}`);
  }
  if (paired.length === 1) return paired[0]!.port;
  const asked = await Promise.all(paired.map(async (pool) => ({ ...pool, ...(await pool.port.list(key)) })));
  const broken = asked.find(({ status }) => status?.error);
  if (broken) throw new OfframpError("FAILED_PRECONDITION", `${broken.name}: ${broken.status!.error}. Or ${remedy}`);
  const holders = asked.filter(({ segments }) => segments.length > 0);
  if (holders.length <= 1) return (holders[0] ?? asked.find(({ status }) => status) ?? asked[0]!).port;
  const names = holders.map(({ name }) => name).join(" and ");
  throw new OfframpError("FAILED_PRECONDITION", `${names} each hold a segment ${quoted(key.name)}; ${remedy}`);
}
