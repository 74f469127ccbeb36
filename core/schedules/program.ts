// Turns a schedule into the flat numbers that the data plane runs; core/native/plane/program.cc reads them.
//
//   header   eager, type, op, slot bytes, stripes, passes in a stripe's turn
//   block    place, repeats, steps, and then each step
//   step     kind, slot, other, at, size, detail, offset, stride
//
// A block is a loop over passes that differ only in their offsets, so a large call's program is as short as a small one's.
import { EAGER_SLOT_BYTES, type EagerStep, type Problem, type Schedule, type Step } from "./schedule.js";
import { TURN_PASSES } from "./stripes.js";

/** As Step::Kind in program.h. */
export const STEP_KINDS = [
  ...["load", "store", "send", "receive", "widen", "fold", "finish", "duplicate", "publish", "collect"],
] as const;

const STEP_WORDS = 8;
const [OFFSET, STRIDE] = [6, 7];
const PASSES_BETWEEN_PAUSES = 1024;

export interface Program {
  readonly words: Float64Array;
  /** The engines that it exchanges messages with. A step names one by its index here. */
  readonly peers: readonly number[];
}

interface Block {
  readonly place: number;
  repeats: number;
  readonly steps: number[];
}

class ProgramWriter {
  private readonly blocks: Block[] = [];
  private readonly peers = new Map<number, number>();

  /** Each rank has two buffers, in this order: its input and its output. */
  constructor(private readonly indexOfRank: (rank: number) => number) {}

  /** `repeats` passes from `place` on, whose offsets grow by `stride`. */
  addBlock(place: number, steps: readonly (Step | EagerStep)[], repeats = 1, stride = 0): void {
    this.blocks.push({ place, repeats, steps: this.encode(steps, stride) });
  }

  addPass(place: number, pass: readonly Step[]): void {
    const steps = this.encode(pass, 0);
    const last = this.blocks.at(-1);
    if (steps.length === 0) return;
    if (!last || place !== last.place + last.repeats || !continues(last, steps)) {
      return void this.blocks.push({ place, repeats: 1, steps });
    }
    if (last.repeats++ > 1) return;
    for (let at = 0; at < steps.length; at += STEP_WORDS) {
      last.steps[at + STRIDE] = steps[at + OFFSET]! - last.steps[at + OFFSET]!;
    }
  }

  finish(header: number[]): Program {
    const words = [...header, TURN_PASSES];
    for (const { place, repeats, steps } of this.blocks) {
      words.push(place, repeats, steps.length / STEP_WORDS);
      for (const word of steps) words.push(word);
    }
    return { words: new Float64Array(words), peers: [...this.peers.keys()] };
  }

  private encode(steps: readonly (Step | EagerStep)[], stride: number): number[] {
    const words: number[] = [];
    for (const step of steps) {
      const size = "bytes" in step ? step.bytes : step.count;
      if (size === 0) continue;
      const at = "at" in step ? step.at : 0;
      const detail = step.kind === "fold" ? Number(step.partial) : step.kind === "finish" ? step.ranks : 0;
      const moves = "offset" in step;
      words.push(STEP_KINDS.indexOf(step.kind), step.slot, this.otherOf(step), at, size, detail);
      words.push(moves ? step.offset : 0, moves ? stride : 0);
    }
    return words;
  }

  private otherOf(step: Step | EagerStep): number {
    if ("rank" in step) return 2 * this.indexOfRank(step.rank) + Number(step.kind === "store");
    if ("from" in step) return step.from;
    if ("engine" in step) return step.engine;
    if (!("peer" in step)) return 0;
    if (!this.peers.has(step.peer)) this.peers.set(step.peer, this.peers.size);
    return this.peers.get(step.peer)!;
  }
}

/** Whether those steps are the block's next repeat. */
function continues({ repeats, steps: first }: Block, steps: readonly number[]): boolean {
  if (steps.length !== first.length) return false;
  for (let at = 0; at < steps.length; at += STEP_WORDS) {
    for (let word = at; word < at + OFFSET; word++) if (steps[word] !== first[word]) return false;
    const distance = steps[at + OFFSET]! - first[at + OFFSET]!;
    if (repeats === 1 ? distance < 0 : distance !== repeats * first[at + STRIDE]!) return false;
  }
  return true;
}

/** It pauses now and then, so that a huge call need not keep the thread. */
export function* compile({ engine, layout, signature, tuning }: Problem, schedule: Schedule): Generator<void, Program> {
  const indexes = new Map(layout.ranksOf[engine]!.map((rank, index) => [rank, index]));
  const writer = new ProgramWriter((rank) => indexes.get(rank)!);
  if (schedule.kind === "eager") {
    writer.addBlock(0, schedule.open);
    writer.addBlock(0, schedule.close);
    return writer.finish([1, signature.type, signature.op, EAGER_SLOT_BYTES, 1]);
  }
  let passes = 0;
  for (const { place, steps } of schedule.passes) {
    writer.addPass(place, steps);
    if (++passes % PASSES_BETWEEN_PAUSES === 0) yield;
  }
  return writer.finish([0, signature.type, signature.op, tuning.chunkBytes, schedule.stripes]);
}

/** A copy, a chunk to a pass. It loads or else receives, and it stores or else sends. Its one peer is number 0. */
export function compileCopy(
  { loads, stores }: { loads: boolean; stores: boolean },
  length: number,
  chunkBytes: number,
  stripes: number,
): Float64Array {
  const writer = new ProgramWriter(() => 0);
  const pass = (offset: number, bytes: number): Step[] => [
    loads ? { kind: "load", slot: 0, at: 0, rank: 0, offset, bytes } : { kind: "receive", slot: 0, peer: 0, bytes },
    stores ? { kind: "store", slot: 0, at: 0, rank: 0, offset, bytes } : { kind: "send", slot: 0, peer: 0, bytes },
  ];
  const chunks = Math.floor(length / chunkBytes);
  if (chunks > 0) writer.addBlock(0, pass(0, chunkBytes), chunks, chunkBytes);
  if (length % chunkBytes > 0) writer.addBlock(chunks, pass(chunks * chunkBytes, length % chunkBytes));
  return writer.finish([0, 0, 0, chunkBytes, stripes]).words;
}
