// What steps do to slots and to the ranks' memory, on symbols. It refuses whatever real memory would get wrong.
import type { Compute, Copy, Duplicate } from "../../../../core/schedules/schedule.js";
import { SLOTS_PER_PASS } from "../../../../core/schedules/schedule.js";
import { accumulatorBytes, elementBytes, isPairOp } from "../../../../common/calls/datatypes.js";
import type { Buffers, Case } from "./model.js";
import { indexOf, symbolOf, termOf, Terms } from "./symbols.js";

export function demand(condition: unknown, otherwise: string): asserts condition {
  if (!condition) throw new Error(otherwise);
}

export const UNWRITTEN = -1;

/** Elements in a slot or a message. `wide` ones are in an accumulator that is wider than the type. */
export interface Contents {
  readonly cells: number[];
  readonly wide: boolean;
}

/** A pass's slots. A step that writes the start of one leaves the rest of it undefined. */
export class Slots {
  private readonly held: Contents[] = [];

  constructor(
    private readonly machine: Machine,
    private readonly slotBytes: number,
  ) {}

  get(slot: number) {
    const contents = this.held[slot];
    demand(contents, "read of an empty slot");
    return contents;
  }

  set(slot: number, contents: Contents) {
    demand(Number.isInteger(slot) && slot >= 0 && slot < SLOTS_PER_PASS, "no such slot");
    demand(this.machine.bytesOf(contents) <= this.slotBytes, "slot overflow");
    this.held[slot] = contents;
  }

  read(slot: number, bytes: number, at = 0) {
    return this.machine.slice(this.get(slot), at, bytes);
  }
}

interface Memory {
  readonly input: Float64Array;
  readonly output: Float64Array;
  /** Marks the elements of the output that have been stored. */
  readonly stored: Uint8Array;
}

export class Machine {
  readonly terms: Terms;
  readonly memories: Memory[];
  private readonly rawBytes: number;
  private readonly wideBytes: number;
  private readonly widens: boolean;
  private readonly isPairOp: boolean;

  constructor({ signature, aliasing }: Case, buffers: readonly Buffers[]) {
    this.terms = new Terms(buffers.length);
    this.rawBytes = elementBytes(signature.type);
    this.wideBytes = accumulatorBytes(signature.type, signature.op);
    this.widens = this.wideBytes > this.rawBytes;
    this.isPairOp = isPairOp(signature.op);
    this.memories = buffers.map(({ inputCount, output, inputStart = 0, outputStart = 0 }, rank) => {
      const outputCount = output.reduce((sum, { count }) => sum + count, 0);
      if (aliasing[rank] === "apart") [inputStart, outputStart] = [0, inputCount];
      const memory = new Float64Array(Math.max(inputStart + inputCount, outputStart + outputCount)).fill(UNWRITTEN);
      for (let index = 0; index < inputCount; index++) memory[inputStart + index] = symbolOf(rank, index);
      return {
        input: memory.subarray(inputStart, inputStart + inputCount),
        output: memory.subarray(outputStart, outputStart + outputCount),
        stored: new Uint8Array(outputCount),
      };
    });
  }

  bytesOf({ cells, wide }: Contents) {
    return cells.length * (wide ? this.wideBytes : this.rawBytes);
  }

  slice({ cells, wide }: Contents, at: number, bytes: number): Contents {
    const [start, end] = this.range(at, bytes, cells.length, wide ? this.wideBytes : this.rawBytes);
    return { cells: cells.slice(start, end), wide };
  }

  /** Reserves a load's place in its slot, and returns what finishes the load. */
  load(slots: Slots, { slot, at, rank, offset, bytes }: Copy) {
    const { input } = this.memories[rank]!;
    const [start, end] = this.range(offset, bytes, input.length);
    const { cells } = at > 0 ? slots.get(slot) : { cells: [] as number[] };
    const first = cells.length;
    demand(at === first * this.rawBytes, "a load leaves a gap or overlaps another");
    for (let index = start; index < end; index++) cells.push(UNWRITTEN);
    slots.set(slot, { cells, wide: false });
    return () => {
      for (let index = start; index < end; index++) {
        demand(input[index] === symbolOf(rank, index), "an input was overwritten before it was loaded");
        cells[first + index - start] = input[index]!;
      }
    };
  }

  store(slots: Slots, { slot, at, rank, offset, bytes }: Copy) {
    const { output, stored } = this.memories[rank]!;
    const [start, end] = this.range(offset, bytes, output.length);
    const { cells, wide } = slots.read(slot, bytes, at);
    demand(!wide, "store of an accumulator");
    for (let index = start; index < end; index++) {
      demand(stored[index]!++ === 0, "an output was stored twice");
      output[index] = cells[index - start]!;
    }
  }

  compute(slots: Slots, step: Compute | Duplicate) {
    if (step.kind === "duplicate") return slots.set(step.slot, slots.read(step.from, step.bytes));
    const { terms } = this;
    const cells = this.operand(slots, step.slot, step.count, step.kind !== "widen");
    if (step.kind === "reduce") {
      demand(step.from !== step.slot, "a slot reduced into itself");
      this.operand(slots, step.from, step.count, step.partial).forEach((other, at) => {
        demand(indexOf(other) === indexOf(cells[at]!), "reduce of elements from different places");
        cells[at] = symbolOf(terms.reduce(termOf(cells[at]!), termOf(other)), indexOf(other));
      });
    } else if (step.kind === "finish") {
      cells.forEach((cell, at) => (cells[at] = symbolOf(terms.finish(termOf(cell), step.ranks), indexOf(cell))));
    }
    slots.set(step.slot, { cells, wide: this.widens && step.kind !== "finish" });
  }

  private operand(slots: Slots, slot: number, count: number, isAccumulator: boolean) {
    const { wide } = slots.get(slot);
    demand(wide === (isAccumulator && this.widens), "raw elements and an accumulator confused");
    const { cells } = slots.read(slot, count * (wide ? this.wideBytes : this.rawBytes));
    demand(!cells.some((cell) => this.terms.finished(termOf(cell))), "arithmetic on a finished result");
    if (this.isPairOp) {
      const isPaired = (cell: number, at: number) => at % 2 === 1 || (cell % 2 === 0 && cells[at + 1] === cell + 1);
      demand(cells.every(isPaired), "a (value, index) pair was split");
    }
    return cells;
  }

  private range(offset: number, bytes: number, length: number, width = this.rawBytes) {
    demand(offset % width === 0 && bytes % width === 0, "an element was split");
    demand(offset >= 0 && offset + bytes <= length * width, "out of bounds");
    return [offset / width, (offset + bytes) / width] as const;
  }
}
