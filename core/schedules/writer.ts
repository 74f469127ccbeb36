// Algorithms emit their steps through these classes, which track what each slot holds. An algorithm counts in elements,
// and the writer works out byte lengths and inserts `widen` steps. A slot holds an accumulator from its first `reduce`
// until `finish`, and raw elements otherwise.
import { type Call, isInPlace } from "./call.js";
import { type Piece, type Extent, type RankExtent, without } from "./pieces.js";
import {
  type Collect,
  type Compute,
  type Copy,
  type Duplicate,
  type Pass,
  type Passes,
  type Publish,
  type Series,
  SLOTS_PER_PASS,
  type Step,
  type Transfer,
} from "./schedule.js";

interface Contents {
  readonly count: number;
  readonly partial: boolean;
  /** A send or a store may still be reading the slot. */
  beingRead: boolean;
}

class Writer<Exchange> {
  readonly steps: (Copy | Compute | Duplicate | Exchange)[] = [];
  protected readonly slots = new Array<Contents | undefined>(SLOTS_PER_PASS);

  constructor(readonly call: Call) {}

  load(slot: number, rank: number, piece: Piece): void {
    for (const extent of piece.extents) this.copy("load", slot, rank, extent);
    this.setContents(slot, piece.count, false);
  }

  loadRankExtents(slot: number, rankExtents: readonly RankExtent[]): void {
    for (const extent of rankExtents) this.copy("load", slot, extent.rank, extent);
    const last = rankExtents.at(-1);
    if (last) this.setContents(slot, last.at + last.count, false);
  }

  store(slot: number, rank: number, extents: readonly Extent[]): void {
    for (const extent of extents) this.copy("store", slot, rank, extent);
    this.slots[slot]!.beingRead = true;
  }

  storeRankExtents(slot: number, rankExtents: readonly RankExtent[]): void {
    for (const extent of rankExtents) this.store(slot, extent.rank, [extent]);
  }

  /** Stores a piece for every rank of this engine. */
  storeAll(slot: number, piece: Piece): void {
    for (const rank of this.call.ranks) this.store(slot, rank, piece.extents);
  }

  /** Like storeAll, for a vector of blocks. It skips an in-place rank's own block, which is already there. */
  storeBlocks(slot: number, { extents }: Piece, starts: readonly number[]): void {
    for (const rank of this.call.ranks) {
      this.store(slot, rank, isInPlace(this.call, rank) ? without(extents, starts[rank]!, starts[rank + 1]!) : extents);
    }
  }

  /** Like storeAll, for a broadcast. It skips an in-place root. */
  storeBroadcast(slot: number, { extents }: Piece): void {
    for (const rank of this.call.ranks) {
      if (rank !== this.call.signature.root || !isInPlace(this.call, rank)) this.store(slot, rank, extents);
    }
  }

  reduce(slot: number, from: number): void {
    const count = this.widen(slot);
    this.steps.push({ kind: "reduce", slot, from, count, partial: this.slots[from]!.partial });
    this.setContents(slot, count, true);
  }

  finish(slot: number, ranks: number): void {
    const count = this.widen(slot);
    this.steps.push({ kind: "finish", slot, count, ranks });
    this.setContents(slot, count, false);
  }

  duplicate(slot: number, from: number): void {
    const { count, partial } = this.slots[from]!;
    this.steps.push({ kind: "duplicate", slot, from, bytes: this.setContents(slot, count, partial) });
  }

  /** Loads a piece of each rank's input into `scratch`, and reduces it into `slot`. */
  add(slot: number, scratch: number, piece: Piece, ranks = this.call.ranks): void {
    for (const rank of ranks) {
      this.load(scratch, rank, piece);
      this.reduce(slot, scratch);
    }
  }

  /** Fills a slot with the reduction of a piece over this engine's ranks. With one rank, `scratch` is not used. */
  combine(slot: number, scratch: number, piece: Piece): void {
    const [first, ...others] = this.call.ranks;
    this.load(slot, first!, piece);
    this.add(slot, scratch, piece, others);
  }

  /** Records a slot's new contents, and returns their length in bytes. */
  protected setContents(slot: number, count: number, partial: boolean): number {
    this.slots[slot] = { count, partial, beingRead: false };
    return this.bytesIn(slot);
  }

  protected bytesIn(slot: number): number {
    const { count, partial } = this.slots[slot]!;
    return count * (partial ? this.call.partialBytes : this.call.rawBytes);
  }

  private widen(slot: number): number {
    const { count, partial } = this.slots[slot]!;
    if (!partial && this.call.partialBytes > this.call.rawBytes) this.steps.push({ kind: "widen", slot, count });
    return count;
  }

  private copy(kind: Copy["kind"], slot: number, rank: number, { at, offset, count }: Extent): void {
    const width = this.call.rawBytes;
    this.steps.push({ kind, slot, at: at * width, rank, offset: offset * width, bytes: count * width });
  }
}

export class PassWriter extends Writer<Transfer> {
  send(slot: number, peer: number): void {
    this.steps.push({ kind: "send", slot, peer, bytes: this.bytesIn(slot) });
    this.slots[slot]!.beingRead = true;
  }

  /**
   * The sender waits for this receive's credit, so the receive is moved up to the earliest step at which its slot is
   * free. It is not moved if a send or a store may still be reading the slot, because it would then block the steps
   * after it.
   */
  receive(slot: number, peer: number, count: number, partial = false): void {
    let index = this.steps.length;
    if (!this.slots[slot]?.beingRead) {
      while (index > 0 && !mustPrecede(this.steps[index - 1]!, slot, peer)) index--;
      while (this.steps[index]?.kind === "receive") index++;
    }
    this.steps.splice(index, 0, { kind: "receive", slot, peer, bytes: this.setContents(slot, count, partial) });
  }
}

function mustPrecede(step: Step, slot: number, peer: number): boolean {
  if (step.slot === slot) return true;
  return step.kind === "receive" ? step.peer === peer : "from" in step && step.from === slot;
}

export class EagerWriter extends Writer<Publish | Collect> {
  publish(slot: number): void {
    this.steps.push({ kind: "publish", slot, bytes: this.bytesIn(slot) });
  }

  /** `offset` counts raw elements. */
  collect(slot: number, engine: number, offset: number, count: number, partial = false): void {
    const bytes = this.setContents(slot, count, partial);
    this.steps.push({ kind: "collect", slot, at: 0, engine, offset: offset * this.call.rawBytes, bytes });
  }

  /** Appends an extent of an engine's raw elements to a slot that holds the earlier extents. */
  collectExtent(slot: number, engine: number, { at, offset, count }: Extent): void {
    const width = this.call.rawBytes;
    this.steps.push({ kind: "collect", slot, at: at * width, engine, offset: offset * width, bytes: count * width });
    this.setContents(slot, at + count, false);
  }
}

/** Makes one pass per item. All engines must have the same items, unless each series sets its own `place`. */
export function* passesOf<Item>(
  call: Call,
  items: Iterable<Series<Item> & { readonly place?: number }>,
  write: (pass: PassWriter, item: Item) => void,
): Passes {
  let passes = 0;
  for (const series of items) {
    const at = (repeat: number): Pass => {
      const pass = new PassWriter(call);
      write(pass, series.at(repeat));
      return pass.steps;
    };
    yield { place: series.place ?? passes, repeats: series.repeats, at };
    passes += series.repeats;
  }
}
