// Pairwise exchange, for alltoall, gather and scatter. In round k, engine e is paired with engine k - e (modulo the
// number of engines), so in one round it is paired with itself. The two exchange all the blocks between their ranks,
// packed into as few chunks as possible.
//
// Cost: each byte is loaded once, sent at most once and stored once.
//
// Awkward cases: in an in-place call, the block from a rank overwrites the block for that rank. Both blocks are
// therefore cut at the same offsets, and matching parts go in the same pass, which loads before it stores. An engine
// knows only its own ranks' counts, so the cuts depend only on the counts between the two engines. They must not depend
// on which ranks work in place.
import { traitsOf } from "../../../common/calls/collectives.js";
import { type Call, isInPlace } from "../call.js";
import { append, once, type RankExtent, startsOf } from "../pieces.js";
import type { Passes, Series } from "../schedule.js";
import { type PassWriter, passesOf } from "../writer.js";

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

/** The pairs of a local rank and a rank at `peer` that may exchange blocks, in the same order on both engines. */
function* pairsWith(
  { engine, ranks, layout, signature }: Call,
  peer: number,
): Generator<[localRank: number, remoteRank: number]> {
  const theirs = layout.ranksOf[peer]!;
  const { collective, root } = signature;
  if (traitsOf(collective)!.rooted) {
    if (layout.engineOf[root] === engine) for (const remoteRank of theirs) yield [root, remoteRank];
    else if (layout.engineOf[root] === peer) for (const localRank of ranks) yield [localRank, root];
  } else if (peer === engine) {
    for (const [index, localRank] of ranks.entries())
      for (const remoteRank of ranks.slice(index)) yield [localRank, remoteRank];
  } else if (engine < peer) {
    for (const localRank of ranks) for (const remoteRank of theirs) yield [localRank, remoteRank];
  } else {
    for (const remoteRank of theirs) for (const localRank of ranks) yield [localRank, remoteRank];
  }
}

/** The contents of one slot. It lists only the loads and stores that this engine does. */
interface Message {
  count: number;
  readonly loads: RankExtent[];
  readonly stores: RankExtent[];
}

/** What one pass moves: `out` from the local ranks to the remote ranks, and `back` the other way. */
interface Exchange {
  readonly peer: number;
  readonly out: Message;
  readonly back: Message;
}

const emptyExchange = (peer: number): Exchange => ({
  peer,
  out: { count: 0, loads: [], stores: [] },
  back: { count: 0, loads: [], stores: [] },
});

function pack(message: Message, buffers: Buffers, from: number, to: number, offset: number, count: number): void {
  if (count <= 0) return;
  const at = message.count;
  const input = buffers.get(from)?.input;
  const output = buffers.get(to)?.output;
  if (input) append(message.loads, { rank: from, at, offset: input.start(to) + offset, count });
  if (output) append(message.stores, { rank: to, at, offset: output.start(from) + offset, count });
  message.count += count;
}

/** Within a round, `place` counts the exchanges, from a starting value that both engines can compute. */
function* exchangesOf(call: Call): Generator<Series<Exchange> & { place: number }> {
  const { chunkCount } = call;
  const buffers = buffersOf(call);
  for (let round = 0; round < call.engines; round++) {
    const peer = (round - call.engine + call.engines) % call.engines;
    // Count each earlier round as being as long as this one, so that short rounds fall in different stripes.
    const pairs = call.ranks.length * call.layout.ranksOf[peer]!.length;
    const length = traitsOf(call.signature.collective)!.rooted ? 0 : pairs * call.signature.count;
    let place = Math.floor((round * length) / chunkCount);
    let exchange = emptyExchange(peer);
    for (const [localRank, remoteRank] of pairsWith(call, peer)) {
      if (localRank === remoteRank && isInPlace(call, localRank)) continue;
      const { input, output } = buffers.get(localRank)!;
      const outCount = input.count(remoteRank);
      const backCount = localRank === remoteRank ? 0 : output.count(remoteRank);
      const fill = (into: Exchange, offset: number, room: number): Exchange => {
        pack(into.out, buffers, localRank, remoteRank, offset, Math.min(room, outCount - offset));
        pack(into.back, buffers, remoteRank, localRank, offset, Math.min(room, backCount - offset));
        return into;
      };
      const [shorter, longer] = [Math.min(outCount, backCount), Math.max(outCount, backCount)];
      for (let offset = 0; offset < longer;) {
        const from = offset;
        const room = chunkCount - Math.max(exchange.out.count, exchange.back.count);
        // Whole chunks form one series until either block ends.
        const repeats = Math.floor(((from < shorter ? shorter : longer) - from) / chunkCount);
        if (room === 0) {
          yield { ...once(exchange), place: place++ };
          exchange = emptyExchange(peer);
        } else if (room === chunkCount && repeats > 0) {
          yield { repeats, at: (repeat) => fill(emptyExchange(peer), from + repeat * room, room), place };
          place += repeats;
          offset += repeats * room;
        } else {
          fill(exchange, from, room);
          offset += room;
        }
      }
    }
    if (exchange.out.count + exchange.back.count > 0) yield { ...once(exchange), place };
  }
}

export function pairwise(call: Call): Passes {
  const write = (pass: PassWriter, { peer, out, back }: Exchange): void => {
    pass.loadRankExtents(OUT, out.loads);
    pass.loadRankExtents(IN, back.loads);
    if (peer !== call.engine) {
      if (back.count > 0) pass.receive(IN, peer, back.count);
      if (out.count > 0) pass.send(OUT, peer);
    }
    pass.storeRankExtents(OUT, out.stores);
    pass.storeRankExtents(IN, back.stores);
  };
  return passesOf(call, exchangesOf(call), write);
}
