// Pairwise exchange, for alltoall, gather and scatter. Engines meet in pairs, as in a round-robin tournament: in round
// k, engine e meets engine k - e, which is itself once. At a meeting they swap all the blocks between their ranks,
// packed into as few messages as chunks allow.
//
// Cost: each byte is loaded once, sent at most once and stored once.
//
// Awkward cases: in place, the block from a rank lands on the block for that rank. So the two are cut at the same
// points and their parts go in the same pass, which loads before it stores. An engine knows the counts of its own
// ranks only, so the cuts depend on nothing but the counts between the two engines; not even on who works in place.
import { traitsOf } from "../../common/calls/collectives.js";
import { type Call, isInPlace } from "./call.js";
import { append, once, type Share, startsOf } from "./pieces.js";
import type { Plan, Series } from "./schedule.js";
import { type PassWriter, planOf } from "./writer.js";

const OUT = 0;
const IN = 1;

/** Where each rank's block lies in a buffer. */
interface Blocks {
  count(peer: number): number;
  start(peer: number): number;
}

type Buffers = ReadonlyMap<number, { readonly input: Blocks; readonly output: Blocks }>;

function buffersOf({ signature, ranks, local }: Call): Buffers {
  const blocksOf = (counts: readonly number[] = []): Blocks => {
    if (!signature.pairwise) return { count: () => signature.count, start: (peer) => peer * signature.count };
    const starts = startsOf(counts);
    return { count: (peer) => counts[peer] ?? 0, start: (peer) => starts[peer]! };
  };
  return new Map(
    ranks.map((rank) => [
      rank,
      { input: blocksOf(local.get(rank)?.sends), output: blocksOf(local.get(rank)?.receives) },
    ]),
  );
}

/** The pairs of a rank here and a rank at `peer` that may have blocks for each other, in an order both agree on. */
function* pairsWith({ engine, ranks, layout, signature }: Call, peer: number): Generator<[near: number, far: number]> {
  const theirs = layout.ranksOf[peer]!;
  const { collective, root } = signature;
  if (traitsOf(collective)!.rooted) {
    if (layout.engineOf[root] === engine) for (const far of theirs) yield [root, far];
    else if (layout.engineOf[root] === peer) for (const near of ranks) yield [near, root];
  } else if (peer === engine) {
    for (const [index, near] of ranks.entries()) for (const far of ranks.slice(index)) yield [near, far];
  } else if (engine < peer) {
    for (const near of ranks) for (const far of theirs) yield [near, far];
  } else {
    for (const far of theirs) for (const near of ranks) yield [near, far];
  }
}

/** What one slot carries. Only the ends that are at this engine are listed. */
interface Parcel {
  count: number;
  readonly loads: Share[];
  readonly stores: Share[];
}

/** What one pass moves, from the near ranks to the far and back. */
interface Swap {
  readonly peer: number;
  readonly out: Parcel;
  readonly back: Parcel;
}

const emptySwap = (peer: number): Swap => ({
  peer,
  out: { count: 0, loads: [], stores: [] },
  back: { count: 0, loads: [], stores: [] },
});

function pack(parcel: Parcel, buffers: Buffers, from: number, to: number, offset: number, count: number): void {
  if (count <= 0) return;
  const at = parcel.count;
  const input = buffers.get(from)?.input;
  const output = buffers.get(to)?.output;
  if (input) append(parcel.loads, { rank: from, at, offset: input.start(to) + offset, count });
  if (output) append(parcel.stores, { rank: to, at, offset: output.start(from) + offset, count });
  parcel.count += count;
}

/** A place counts the meeting's swaps, from a start that both engines know. */
function* swapsOf(call: Call): Generator<Series<Swap> & { place: number }> {
  const { chunkCount } = call;
  const buffers = buffersOf(call);
  for (let round = 0; round < call.engines; round++) {
    const peer = (round - call.engine + call.engines) % call.engines;
    // As if all earlier meetings were this long, so that short ones fall in different stripes.
    const pairs = call.ranks.length * call.layout.ranksOf[peer]!.length;
    const length = traitsOf(call.signature.collective)!.rooted ? 0 : pairs * call.signature.count;
    let place = Math.floor((round * length) / chunkCount);
    let swap = emptySwap(peer);
    for (const [near, far] of pairsWith(call, peer)) {
      if (near === far && isInPlace(call, near)) continue;
      const { input, output } = buffers.get(near)!;
      const outCount = input.count(far);
      const backCount = near === far ? 0 : output.count(far);
      const fill = (into: Swap, offset: number, room: number): Swap => {
        pack(into.out, buffers, near, far, offset, Math.min(room, outCount - offset));
        pack(into.back, buffers, far, near, offset, Math.min(room, backCount - offset));
        return into;
      };
      const [shorter, longer] = [Math.min(outCount, backCount), Math.max(outCount, backCount)];
      for (let offset = 0; offset < longer;) {
        const from = offset;
        const room = chunkCount - Math.max(swap.out.count, swap.back.count);
        // Whole chunks are alike until either block ends.
        const repeats = Math.floor(((from < shorter ? shorter : longer) - from) / chunkCount);
        if (room === 0) {
          yield { ...once(swap), place: place++ };
          swap = emptySwap(peer);
        } else if (room === chunkCount && repeats > 0) {
          yield { repeats, at: (repeat) => fill(emptySwap(peer), from + repeat * room, room), place };
          place += repeats;
          offset += repeats * room;
        } else {
          fill(swap, from, room);
          offset += room;
        }
      }
    }
    if (swap.out.count + swap.back.count > 0) yield { ...once(swap), place };
  }
}

export function pairwise(call: Call): Plan {
  const write = (pass: PassWriter, { peer, out, back }: Swap): void => {
    pass.loadShares(OUT, out.loads);
    pass.loadShares(IN, back.loads);
    if (peer !== call.engine) {
      if (back.count > 0) pass.receive(IN, peer, back.count);
      if (out.count > 0) pass.send(OUT, peer);
    }
    pass.storeShares(OUT, out.stores);
    pass.storeShares(IN, back.stores);
  };
  return planOf(call, swapsOf(call), write);
}
