// How the passes of a call are shared among threads. No pass depends on another of its engine, so any split gives the
// same bits, provided that both ends of each message put it in the same stripe. The split therefore goes by a pass's
// place in the call, which they know alike, and never by how many passes an engine has.
import type { Shape } from "./call.js";

/** A stripe takes this many places at a turn, so that a call too short to pay for a thread stays in stripe 0. */
export const TURN_PASSES = 2;

/** Each stripe has its own connections. An algorithm that meets every engine gets no more stripes than fit this. */
export const MOST_CONNECTIONS = 256;

export const stripesToAll = ({ stripes, engines }: Shape): number =>
  Math.max(1, Math.min(stripes, Math.floor(MOST_CONNECTIONS / engines)));
