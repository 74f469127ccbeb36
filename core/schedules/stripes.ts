// Divides a call's passes among threads. The pass at `place` runs in stripe
// floor(place / PASSES_PER_STRIPE_BLOCK) % stripes.
//
// An engine's passes are independent, so any division gives the same bits, provided that the sender and the receiver
// put each message in the same stripe. Both know a pass's `place`, whereas their numbers of passes may differ.
import type { SharedFacts } from "./call.js";

/** A stripe takes this many consecutive passes, so that a call too short to gain from a thread stays in stripe 0. */
export const PASSES_PER_STRIPE_BLOCK = 2;

/**
 * Each stripe has its own connections, so this limits the stripes of an algorithm that connects to every engine. Even
 * with one stripe, such an algorithm needs engines - 1 links. With fewer it would have to relay, which multiplies its
 * bytes, or to dial again within each call.
 */
export const MAX_CONNECTIONS = 256;

export const stripesIfFullyConnected = ({ stripes, engines }: SharedFacts): number =>
  Math.max(1, Math.min(stripes, Math.floor(MAX_CONNECTIONS / engines)));
