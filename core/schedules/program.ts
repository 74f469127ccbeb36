// Compiles a schedule into the array of numbers that core/native/plane/execution/program.cc reads.
//
//   header   eager, type, op, slot bytes, stripes, PASSES_PER_STRIPE_BLOCK
//   block    place, repeats, steps, and then each step
//   step     kind, slot, other, at, size, detail, offset, stride
//
// A block is a loop over passes that differ only in their offsets, so a program does not grow with the call's length.
//
// A program does grow with the group: it can have a step for each pair of a local rank and a rank of the group. The
// worst case is a large alltoall, which can take seconds to compile. Only the first call of a shape pays that cost.
import { EAGER_SLOT_BYTES, type EagerStep, type Problem, type Schedule, type Step } from "./schedule.js";
import { PASSES_PER_STRIPE_BLOCK } from "./stripes.js";

/** The order must match Step::Kind in program.h. */
const STEP_KINDS = [
  ...["load", "store", "send", "receive", "widen", "reduce", "finish", "duplicate", "publish", "collect"],
] as const;

const [BLOCK_WORDS, STEP_WORDS] = [3, 8];
const WORDS_BETWEEN_PAUSES = 4096 * STEP_WORDS;

export interface Program {
  readonly words: Float64Array;
  /** The engines that the program sends to or receives from. Steps refer to them by their index in this list. */
  readonly peers: readonly number[];
}

type Steps = readonly (Step | EagerStep)[];

class ProgramWriter {
  length = 0;
  /** A typed array, because an alltoall of thousands of ranks has too many words for the JavaScript heap. */
  private words = new Float64Array(32);
  private readonly peers = new Map<number, number>();

  /** Each rank has two buffers, in this order: its input and its output. */
  constructor(
    header: readonly number[],
    private readonly indexOfRank: (rank: number) => number,
  ) {
    for (const word of [...header, PASSES_PER_STRIPE_BLOCK]) this.words[this.length++] = word;
  }

  /** Adds `repeats` passes, starting at `place`. The strides are the differences between the first two passes. */
  addBlock(place: number, repeats: number, first: Steps, second = first): void {
    this.makeRoom(BLOCK_WORDS + first.length * STEP_WORDS);
    const start = this.length;
    this.length += BLOCK_WORDS;
    first.forEach((step, index) => this.addStep(step, second[index]!));
    this.words.set([place, repeats, (this.length - start - BLOCK_WORDS) / STEP_WORDS], start);
  }

  finish(): Program {
    return { words: this.words.subarray(0, this.length), peers: [...this.peers.keys()] };
  }

  private makeRoom(words: number): void {
    if (this.length + words <= this.words.length) return;
    const full = this.words;
    this.words = new Float64Array(Math.max(2 * full.length, this.length + words));
    this.words.set(full);
  }

  private addStep(step: Step | EagerStep, next: Step | EagerStep): void {
    let [other, at, detail, offset, stride] = [0, 0, 0, 0, 0];
    switch (step.kind) {
      case "load":
      case "store":
      case "collect":
        other = step.kind === "collect" ? step.engine : 2 * this.indexOfRank(step.rank) + Number(step.kind === "store");
        ({ at, offset } = step);
        stride = (next as typeof step).offset - offset;
        break;
      case "send":
      case "receive":
        if (!this.peers.has(step.peer)) this.peers.set(step.peer, this.peers.size);
        other = this.peers.get(step.peer)!;
        break;
      case "reduce":
      case "duplicate":
        other = step.from;
        detail = Number(step.kind === "reduce" && step.partial);
        break;
      case "finish":
        detail = step.ranks;
    }
    const size = "bytes" in step ? step.bytes : step.count;
    if (size === 0) return;
    const words = [STEP_KINDS.indexOf(step.kind), step.slot, other, at, size, detail, offset, stride];
    for (let word = 0; word < STEP_WORDS; word++) this.words[this.length++] = words[word]!;
  }
}

/** Yields at intervals, so that compiling for a very large group does not block the event loop. */
export function* compile({ engine, layout, signature, tuning }: Problem, schedule: Schedule): Generator<void, Program> {
  const indexes = new Map(layout.ranksOf[engine]!.map((rank, index) => [rank, index]));
  const [eager, slotBytes, stripes] =
    schedule.kind === "eager" ? [1, EAGER_SLOT_BYTES, 1] : [0, tuning.chunkBytes, schedule.stripes];
  const writer = new ProgramWriter([eager, signature.type, signature.op, slotBytes, stripes], (rank) =>
    indexes.get(rank)!,
  );
  if (schedule.kind === "eager") {
    writer.addBlock(0, 1, schedule.before);
    writer.addBlock(0, 1, schedule.after);
    return writer.finish();
  }
  let pausedAt = 0;
  for (const { place, repeats, at } of schedule.passes) {
    const first = at(0);
    if (first.length > 0) writer.addBlock(place, repeats, first, repeats > 1 ? at(1) : first);
    if (writer.length - pausedAt < WORDS_BETWEEN_PAUSES) continue;
    pausedAt = writer.length;
    yield;
  }
  return writer.finish();
}

/**
 * Compiles a plain copy, one chunk per pass. A pass loads or receives, and then stores or sends. The peer is number 0.
 */
export function compileCopy(
  { loads, stores }: { loads: boolean; stores: boolean },
  length: number,
  chunkBytes: number,
  stripes: number,
): Float64Array {
  const writer = new ProgramWriter([0, 0, 0, chunkBytes, stripes], () => 0);
  const pass = (offset: number, bytes: number): Step[] => [
    loads ? { kind: "load", slot: 0, at: 0, rank: 0, offset, bytes } : { kind: "receive", slot: 0, peer: 0, bytes },
    stores ? { kind: "store", slot: 0, at: 0, rank: 0, offset, bytes } : { kind: "send", slot: 0, peer: 0, bytes },
  ];
  const chunks = Math.floor(length / chunkBytes);
  if (chunks > 0) writer.addBlock(0, chunks, pass(0, chunkBytes), pass(chunkBytes, chunkBytes));
  if (length % chunkBytes > 0) writer.addBlock(chunks, 1, pass(chunks * chunkBytes, length % chunkBytes));
  return writer.finish().words;
}
