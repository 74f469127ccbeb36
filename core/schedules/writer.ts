// Algorithms write their steps through these classes, which remember what each slot holds. So an algorithm counts in
// elements, and leaves widening and the lengths of messages to them. A slot holds an accumulator from its first reduce
// until it is finished, and raw elements otherwise.
import { type Call, isInPlace } from "./call.js";
import { type Piece, type Run, type Share, without } from "./pieces.js";
import {
  type Collect,
  type Compute,
  type Copy,
  type Duplicate,
  type Pass,
  type Plan,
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
  lent: boolean;
}

class Writer<Exchange> {
  readonly steps: (Copy | Compute | Duplicate | Exchange)[] = [];
  protected readonly slots = new Array<Contents | undefined>(SLOTS_PER_PASS);

  constructor(readonly call: Call) {}

  load(slot: number, rank: number, piece: Piece): void {
    for (const run of piece.runs) this.copy("load", slot, rank, run);
    this.hold(slot, piece.count, false);
  }

  loadShares(slot: number, shares: readonly Share[]): void {
    for (const share of shares) this.copy("load", slot, share.rank, share);
    const last = shares.at(-1);
    if (last) this.hold(slot, last.at + last.count, false);
  }

  store(slot: number, rank: number, runs: readonly Run[]): void {
    for (const run of runs) this.copy("store", slot, rank, run);
    this.slots[slot]!.lent = true;
  }

  storeShares(slot: number, shares: readonly Share[]): void {
    for (const share of shares) this.store(slot, share.rank, [share]);
  }

  /** Stores a piece for every rank of this engine. */
  storeAll(slot: number, piece: Piece): void {
    for (const rank of this.call.ranks) this.store(slot, rank, piece.runs);
  }

  /** Likewise for a piece of the vector of blocks, where a rank that works in place has its own block already. */
  storeBlocks(slot: number, { runs }: Piece, starts: readonly number[]): void {
    for (const rank of this.call.ranks) {
      this.store(slot, rank, isInPlace(this.call, rank) ? without(runs, starts[rank]!, starts[rank + 1]!) : runs);
    }
  }

  /** Likewise for a piece of a broadcast, which a root that works in place has already. */
  storeBroadcast(slot: number, { runs }: Piece): void {
    for (const rank of this.call.ranks) {
      if (rank !== this.call.signature.root || !isInPlace(this.call, rank)) this.store(slot, rank, runs);
    }
  }

  reduce(slot: number, from: number): void {
    const count = this.widen(slot);
    this.steps.push({ kind: "reduce", slot, from, count, partial: this.slots[from]!.partial });
    this.hold(slot, count, true);
  }

  finish(slot: number, ranks: number): void {
    const count = this.widen(slot);
    this.steps.push({ kind: "finish", slot, count, ranks });
    this.hold(slot, count, false);
  }

  duplicate(slot: number, from: number): void {
    const { count, partial } = this.slots[from]!;
    this.steps.push({ kind: "duplicate", slot, from, bytes: this.hold(slot, count, partial) });
  }

  /** Reduces a piece of these ranks' inputs into a slot, by way of `scratch`. */
  add(slot: number, scratch: number, piece: Piece, ranks = this.call.ranks): void {
    for (const rank of ranks) {
      this.load(scratch, rank, piece);
      this.reduce(slot, scratch);
    }
  }

  /** Fills a slot with the reduce of a piece over this engine's ranks. A lone rank leaves `scratch` untouched. */
  combine(slot: number, scratch: number, piece: Piece): void {
    const [first, ...others] = this.call.ranks;
    this.load(slot, first!, piece);
    this.add(slot, scratch, piece, others);
  }

  /** Notes a slot's new contents, and returns their length in bytes. */
  protected hold(slot: number, count: number, partial: boolean): number {
    this.slots[slot] = { count, partial, lent: false };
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

  private copy(kind: Copy["kind"], slot: number, rank: number, { at, offset, count }: Run): void {
    const width = this.call.rawBytes;
    this.steps.push({ kind, slot, at: at * width, rank, offset: offset * width, bytes: count * width });
  }
}

export class PassWriter extends Writer<Transfer> {
  send(slot: number, peer: number): void {
    this.steps.push({ kind: "send", slot, peer, bytes: this.bytesIn(slot) });
    this.slots[slot]!.lent = true;
  }

  /**
   * The sender needs a receive's credit, so it is moved up to where its slot fell free. If the slot is lent it stays
   * put: there is no telling when it falls free, and to wait sooner would hold back other steps.
   */
  receive(slot: number, peer: number, count: number, partial = false): void {
    let index = this.steps.length;
    if (!this.slots[slot]?.lent) {
      while (index > 0 && !mustPrecede(this.steps[index - 1]!, slot, peer)) index--;
      while (this.steps[index]?.kind === "receive") index++;
    }
    this.steps.splice(index, 0, { kind: "receive", slot, peer, bytes: this.hold(slot, count, partial) });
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
    const bytes = this.hold(slot, count, partial);
    this.steps.push({ kind: "collect", slot, at: 0, engine, offset: offset * this.call.rawBytes, bytes });
  }

  /** Adds a run of an engine's raw elements to a slot that holds those before it. */
  collectRun(slot: number, engine: number, { at, offset, count }: Run): void {
    const width = this.call.rawBytes;
    this.steps.push({ kind: "collect", slot, at: at * width, engine, offset: offset * width, bytes: count * width });
    this.hold(slot, at + count, false);
  }
}

/** A pass for each item. Unless a series has a place of its own, all engines must have the same items. */
export function* planOf<Item>(
  call: Call,
  items: Iterable<Series<Item> & { readonly place?: number }>,
  write: (pass: PassWriter, item: Item) => void,
): Plan {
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
