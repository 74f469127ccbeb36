// Looks up what collectives.toml says of a collective.
import { COLLECTIVES } from "./gen/tables.js";
import type { Collective } from "../../proto/gen/offramp/v1/common.js";

type RankSet = "all" | "root" | "all-but-first" | "none";

/** collectives.toml explains each field. */
export interface Traits {
  readonly layout: "vector" | "gather" | "scatter" | "exchange";
  readonly input: RankSet;
  readonly result: RankSet;
  readonly reduces: boolean;
  readonly rooted: boolean;
  readonly scope: "group" | "pair" | "internal";
}

const BY_NUMBER = new Map<number, Traits>(Object.values(COLLECTIVES).map((traits) => [traits.number, traits]));

/** Undefined for a number that names no collective. */
export const traitsOf = (collective: Collective): Traits | undefined => BY_NUMBER.get(collective);

export const isReduction = (collective: Collective): boolean => traitsOf(collective)?.reduces === true;

export const isPointToPoint = (collective: Collective): boolean => traitsOf(collective)?.scope === "pair";

export const hasBuffer = ({ input, result }: Traits): boolean => input !== "none" || result !== "none";

const includes = (ranks: RankSet, rank: number, root: number): boolean =>
  ranks === "all" || (ranks === "root" && rank === root) || (ranks === "all-but-first" && rank > 0);

export const givesInput = ({ input }: Traits, rank: number, root: number): boolean => includes(input, rank, root);

/** In place, the root of a broadcast or a scatter has its result already, so nothing is written. */
export const getsResult = ({ input, result }: Traits, rank: number, root: number, inPlace: boolean): boolean =>
  includes(result, rank, root) && !(inPlace && input === "root" && rank === root);
