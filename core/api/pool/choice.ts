// Which DPU's pool a request means, on a host that may have several.
import { PoolStatus, type Limit, type SegmentsListResponse } from "../../../common/api.js";
import { OfframpError } from "../../../common/errors.js";
import type { Link } from "../../links/link.js";
import { within } from "../../links/measure.js";
import { quoted } from "../../platform/text.js";
import { PoolPort, type Key } from "./port.js";

export interface PoolSite {
  readonly id: string;
  readonly name: string;
  /** Unset while it is not paired. */
  readonly link: Link | undefined;
}

export interface PoolSites {
  readonly known: readonly PoolSite[];
  /** How many there should be, by the PCI bus. */
  readonly cards: number;
  /** Why fewer are paired. */
  readonly whyNot: () => string;
}

/** The other limits must not wait for a DPU that has stalled. */
const SHARES_MS = 1000;

const compare = (a: string, b: string): number => Number(a > b) - Number(a < b);

/** Those that are paired, by name; at least one. */
function pairedOf({ known, whyNot }: PoolSites, dpu: string): { name: string; port: PoolPort }[] {
  const meant = known.filter(({ id, name }) => !dpu || id === dpu || name.toLowerCase() === dpu.toLowerCase());
  if (meant.length === 0 && known.length > 0) {
    const names = known.map(({ name }) => name).join(", ");
    throw new OfframpError("INVALID_ARGUMENT", `no DPU called ${quoted(dpu)} has registered here; there is ${names}`);
  }
  const paired = meant
    .toSorted((a, b) => compare(a.name, b.name) || compare(a.id, b.id))
    .flatMap(({ name, link }) => (link ? { name, port: PoolPort.on(link) } : []));
  if (paired.length > 0) return paired;
  throw new OfframpError("UNAVAILABLE", `the pool is on a DPU, and that is not paired: ${whyNot()}`);
}

/** A card that is not paired appears as a pool with an error. */
export async function listPools(sites: PoolSites, dpu: string, user: string): Promise<SegmentsListResponse> {
  const replies = await Promise.all(pairedOf(sites, dpu).map(({ port }) => port.list({ user, name: "" })));
  const pools = replies.flatMap(({ status }) => status ?? []);
  const unpaired = sites.known.filter(({ link }) => !link);
  for (let absent = 0; !dpu && absent < sites.cards - replies.length; absent++) {
    pools.push(PoolStatus.create({ dpu: unpaired[absent]?.name, error: "a card of this host is not paired" }));
  }
  const segments = replies.flatMap(({ segments }) =>
    segments.sort((a, b) => compare(a.user, b.user) || compare(a.name, b.name)),
  );
  return { pools, segments };
}

/** What `user` holds, or with "" every user, in the pools that answer. */
export async function listShares({ known }: PoolSites, user: string): Promise<Limit[]> {
  const asked = known.flatMap(({ link }) =>
    link ? within(SHARES_MS, PoolPort.on(link).list({ user, name: "" })) : [],
  );
  return (await Promise.allSettled(asked))
    .flatMap((outcome) => (outcome.status === "fulfilled" ? (outcome.value.status ?? []) : []))
    .flatMap(({ dpu, shareBytes: limit, usage }) =>
      usage.map(({ user, usedBytes: used }) => ({ name: "pool.share_bytes", user, used, limit, dpu })),
    );
}

/** The pool that holds the segment, or else the first. It never guesses: a card that is away may be the one. */
export async function choosePool(sites: PoolSites, dpu: string, key: Key): Promise<PoolPort> {
  const paired = pairedOf(sites, dpu);
  const remedy = "name the DPU, by its name or its id";
  if (!dpu && paired.length < sites.cards) {
    const state = `only ${paired.length} of this host's ${sites.cards} cards are paired`;
    throw new OfframpError("UNAVAILABLE", `${state}, and another may hold ${quoted(key.name)}; wait, or ${remedy}`);
  }
  if (paired.length === 1) return paired[0]!.port;
  const asked = await Promise.all(paired.map(async (site) => ({ ...site, ...(await site.port.list(key)) })));
  const broken = asked.find(({ status }) => status?.error);
  if (broken) throw new OfframpError("FAILED_PRECONDITION", `${broken.name}: ${broken.status!.error}. Or ${remedy}`);
  const holders = asked.filter(({ segments }) => segments.length > 0);
  if (holders.length <= 1) return (holders[0] ?? asked.find(({ status }) => status) ?? asked[0]!).port;
  const names = holders.map(({ name }) => name).join(" and ");
  throw new OfframpError("FAILED_PRECONDITION", `${names} each hold a segment ${quoted(key.name)}; ${remedy}`);
}
