// Cuts buffers into pieces that fit a slot. All counts and offsets here are in elements, not bytes.
//
// The vector is the data that a call works on: one buffer's elements, or all ranks' blocks end to end.
import type { Call, SharedFacts } from "./call.js";
import type { Series } from "./schedule.js";

/** `count` contiguous elements, which start at `offset` in a buffer and at `at` in a slot. */
export interface Extent {
  readonly at: number;
  readonly offset: number;
  readonly count: number;
}

/** An extent in one rank's own buffer. */
export interface RankExtent extends Extent {
  readonly rank: number;
}

/** The part of the vector that one slot holds. */
export interface Piece {
  readonly count: number;
  readonly extents: readonly Extent[];
}

/** A piece of a vector of blocks. `rankExtents` lists the same elements by their offsets in each rank's own block. */
export interface BlockPiece extends Piece {
  readonly rankExtents: readonly RankExtent[];
}

/** The pieces of one pass, indexed by the engine that owns each. An engine may have none. */
export type Row<P extends Piece = Piece> = readonly (P | undefined)[];

export const pieceOf = (offset: number, count: number): Piece => ({ count, extents: [{ at: 0, offset, count }] });

/** Appends an extent. If it continues the last one, the two are merged, which saves a copy. */
export function append<R extends Extent & { readonly rank?: number }>(extents: R[], extent: R): void {
  const last = extents.at(-1);
  if (last && last.rank === extent.rank && last.offset + last.count === extent.offset) {
    extents[extents.length - 1] = { ...last, count: last.count + extent.count };
  } else extents.push(extent);
}

/** Returns the extents with the buffer's elements from `start` up to `end` cut out. */
export function without(extents: readonly Extent[], start: number, end: number): Extent[] {
  return extents.flatMap(({ at, offset, count }) => {
    const before = Math.min(count, start - offset);
    const skipped = Math.max(0, end - offset);
    const parts = [
      { at, offset, count: before },
      { at: at + skipped, offset: offset + skipped, count: count - skipped },
    ];
    return parts.filter((part) => part.count > 0);
  });
}

/** The offset of each block when the blocks are packed, followed by their total length. */
export function startsOf(counts: readonly number[]): number[] {
  const starts = [0];
  for (const count of counts) starts.push(starts.at(-1)! + count);
  return starts;
}

export function blockStarts({ signature: { count, counts }, size }: SharedFacts): number[] {
  return startsOf(counts.length > 0 ? counts : new Array<number>(size).fill(count));
}

/** The total number of elements in all ranks' blocks. */
export function allBlocks({ signature: { count, counts }, size }: SharedFacts): number {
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

/** Cuts the vector into rows of one chunk per engine. The remainder is divided evenly to make the last row. */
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

/** Packs the blocks of `ranks` into pieces of `room` elements. The blocks need not be adjacent in the vector. */
export function* packBlocks(
  ranks: readonly number[],
  starts: readonly number[],
  room: number,
): Generator<Series<BlockPiece>, undefined> {
  const empty = () => ({ count: 0, extents: [] as Extent[], rankExtents: [] as RankExtent[] });
  const pack = (piece: ReturnType<typeof empty>, rank: number, offset: number, count: number): BlockPiece => {
    append(piece.extents, { at: piece.count, offset: starts[rank]! + offset, count });
    piece.rankExtents.push({ rank, at: piece.count, offset, count });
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

/**
 * Cuts a vector of blocks into rows, in which each engine owns the next chunk of its own ranks' blocks. A series of
 * rows ends where any engine's series of pieces ends.
 */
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
