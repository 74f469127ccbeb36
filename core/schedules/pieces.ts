// Cuts buffers into pieces that fit a slot. Everything here counts elements, not bytes.
import type { Call, Shape } from "./call.js";
import type { Series } from "./schedule.js";

/** `count` elements, found from `offset` in a buffer and from `at` in a slot. */
export interface Run {
  readonly at: number;
  readonly offset: number;
  readonly count: number;
}

/** A run of one rank's own buffer. */
export interface Share extends Run {
  readonly rank: number;
}

/** What one slot holds of the vector that a call is about. */
export interface Piece {
  readonly count: number;
  readonly runs: readonly Run[];
}

/** A piece of the vector of all ranks' blocks. `shares` are the same elements, as runs of each rank's own block. */
export interface BlockPiece extends Piece {
  readonly shares: readonly Share[];
}

/** The pieces of one pass, indexed by the engine that owns each. An engine may have none. */
export type Row<P extends Piece = Piece> = readonly (P | undefined)[];

export const pieceOf = (offset: number, count: number): Piece => ({ count, runs: [{ at: 0, offset, count }] });

/** Adds a run to those that fill a slot. One that carries on from the last is joined to it, which saves a copy. */
export function append<R extends Run & { readonly rank?: number }>(runs: R[], run: R): void {
  const last = runs.at(-1);
  if (last && last.rank === run.rank && last.offset + last.count === run.offset) {
    runs[runs.length - 1] = { ...last, count: last.count + run.count };
  } else runs.push(run);
}

/** What lies outside the buffer's elements from `start` up to `end`. */
export function without(runs: readonly Run[], start: number, end: number): Run[] {
  return runs.flatMap(({ at, offset, count }) => {
    const before = Math.min(count, start - offset);
    const skipped = Math.max(0, end - offset);
    const parts = [
      { at, offset, count: before },
      { at: at + skipped, offset: offset + skipped, count: count - skipped },
    ];
    return parts.filter((part) => part.count > 0);
  });
}

/** Where each of these blocks starts when they are packed, and then where the last ends. */
export function startsOf(counts: readonly number[]): number[] {
  const starts = [0];
  for (const count of counts) starts.push(starts.at(-1)! + count);
  return starts;
}

export function blockStarts({ signature: { count, counts }, size }: Shape): number[] {
  return startsOf(counts.length > 0 ? counts : new Array<number>(size).fill(count));
}

/** The elements of all ranks' blocks together. */
export function allBlocks({ signature: { count, counts }, size }: Shape): number {
  return counts.length > 0 ? counts.reduce((sum, block) => sum + block, 0) : count * size;
}

export const once = <Item>(item: Item): Series<Item> => ({ repeats: 1, at: () => item });

/** The vector, a chunk at a time. */
export function* chunksOf({ signature: { count }, chunkCount }: Call): Generator<Series<Piece>> {
  const left = count % chunkCount;
  const repeats = (count - left) / chunkCount;
  if (repeats > 0) yield { repeats, at: (chunk) => pieceOf(chunk * chunkCount, chunkCount) };
  if (left > 0) yield once(pieceOf(count - left, left));
}

/** Deals the vector out, a chunk to each engine in turn. What is left for the last row is shared evenly. */
export function* rowsOf({ signature: { count }, engines, chunkCount }: Call): Generator<Series<Row>> {
  const rowFrom = (offset: number, each: number): Row => {
    const row: Piece[] = [];
    for (; row.length < engines && offset < count; offset += each) {
      row.push(pieceOf(offset, Math.min(each, count - offset)));
    }
    return row;
  };
  const width = engines * chunkCount;
  const left = count % width;
  const repeats = (count - left) / width;
  if (repeats > 0) yield { repeats, at: (row) => rowFrom(row * width, chunkCount) };
  if (left > 0) yield once(rowFrom(count - left, 2 * Math.ceil(left / engines / 2)));
}

/** Packs the blocks of some ranks into pieces of `room` elements. They need not be neighbours in the vector. */
export function* packBlocks(
  ranks: readonly number[],
  starts: readonly number[],
  room: number,
): Generator<Series<BlockPiece>, undefined> {
  const empty = () => ({ count: 0, runs: [] as Run[], shares: [] as Share[] });
  const pack = (piece: ReturnType<typeof empty>, rank: number, offset: number, count: number): BlockPiece => {
    append(piece.runs, { at: piece.count, offset: starts[rank]! + offset, count });
    piece.shares.push({ rank, at: piece.count, offset, count });
    piece.count += count;
    return piece;
  };
  let piece = empty();
  for (const rank of ranks) {
    const length = starts[rank + 1]! - starts[rank]!;
    for (let offset = 0; offset < length;) {
      const [from, left] = [offset, length - offset];
      if (piece.count === 0 && left >= room) {
        const repeats = Math.floor(left / room);
        yield { repeats, at: (repeat) => pack(empty(), rank, from + repeat * room, room) };
        offset += repeats * room;
        continue;
      }
      offset += Math.min(left, room - piece.count);
      if (pack(piece, rank, from, offset - from).count < room) continue;
      yield once(piece);
      piece = empty();
    }
  }
  if (piece.count > 0) yield once(piece);
}

/** Rows in which each engine owns the next chunk of its own ranks' blocks. They repeat while every engine's does. */
export function* blockRowsOf(call: Call, starts: readonly number[]): Generator<Series<Row<BlockPiece>>> {
  const streams = call.layout.ranksOf.map((ranks) => packBlocks(ranks, starts, call.chunkCount));
  let heads = streams.map((stream) => ({ series: stream.next().value, used: 0 }));
  while (heads.some(({ series }) => series)) {
    const row = heads;
    const repeats = Math.min(...row.map(({ series, used }) => (series?.repeats ?? Infinity) - used));
    yield { repeats, at: (repeat) => row.map(({ series, used }) => series?.at(used + repeat)) };
    heads = row.map(({ series, used }, engine) =>
      used + repeats === series?.repeats
        ? { series: streams[engine]!.next().value, used: 0 }
        : { series, used: used + repeats },
    );
  }
}
