// What a call means for one rank: which bytes it reads, which it writes, and what it tells the other ranks. This is
// the table of buffers in docs/clients/api.md, and all that one rank can check alone.
import { Collective, DataType, ReduceOp, type Call } from "../api.js";
import { getsResult, givesInput, hasBuffer, isReduction, traitsOf, type Traits } from "./collectives.js";
import { elementBytes, isFloat, isIntegerOp, isPairOp } from "./datatypes.js";
import { nameOf } from "../names.js";
import { invalid } from "../errors.js";
import type { RankArguments, Signature } from "../agents/internal.js";
import { MAX_TEXT_LENGTH } from "../limits.js";

export interface Extent {
  readonly offset: number;
  readonly length: number;
}

export interface Shape {
  readonly args: RankArguments;
  /** Bytes of `buffer`. */
  readonly input: Extent;
  /** Bytes of `into`, or else of `buffer`. */
  readonly output: Extent;
}

/** A call from one rank's point of view. Lengths are in elements. */
interface View {
  readonly call: Call;
  readonly rank: number;
  readonly size: number;
  readonly root: number;
  readonly buffer: number;
  readonly into: number | undefined;
}

/** How a rank uses its buffers, in elements. */
interface Usage {
  readonly input?: Extent;
  readonly output?: Extent;
  readonly count?: number;
  readonly counts?: number[];
  readonly pairs?: { sends: number[]; receives: number[] };
}

const whole = (length: number): Extent => ({ offset: 0, length });
export const sum = (counts: readonly number[]): number => counts.reduce((total, count) => total + count, 0);

function expectLength(name: string, actual: number | undefined, expected: number, what: string): void {
  if (actual !== undefined && actual !== expected)
    throw invalid(`${name} has ${actual} elements, but ${what} has ${expected}`);
}

/** The blocks of a buffer that holds one for each rank. */
class Blocks {
  private readonly uneven: number[] | undefined;

  constructor(
    private readonly view: View,
    readonly total: number,
    name: string,
    counts = view.call.counts,
  ) {
    const { size } = view;
    if (counts.length === 0) {
      if (total % size !== 0)
        throw invalid(`${name} has ${total} elements, which ${size} ranks cannot share equally; pass counts`);
      return;
    }
    if (counts.length !== size) throw invalid(`counts has ${counts.length} entries, but the group has ${size} ranks`);
    if (sum(counts) !== total) throw invalid(`${name} has ${total} elements, but its counts add up to ${sum(counts)}`);
    if (counts.some((count) => count !== counts[0])) this.uneven = counts;
  }

  get counts(): number[] {
    return this.uneven ?? new Array<number>(this.view.size).fill(this.total / this.view.size);
  }

  get own(): Extent {
    const { uneven, view } = this;
    if (uneven) return { offset: sum(uneven.slice(0, view.rank)), length: uneven[view.rank]! };
    const length = this.total / view.size;
    return { offset: view.rank * length, length };
  }

  /** Equal counts read the same as none. */
  get signature(): Pick<Usage, "count" | "counts"> {
    return this.uneven ? { counts: this.uneven } : { count: this.total / this.view.size };
  }
}

function elementwise({ buffer, into }: View, hasResult: boolean): Usage {
  if (hasResult) expectLength("into", into, buffer, "the buffer");
  return { count: buffer, input: whole(buffer), output: hasResult ? whole(buffer) : undefined };
}

/** This rank's block, into all of them. */
function gathering(view: View): Usage & { blocks: Blocks } {
  const { buffer, into } = view;
  const blocks = new Blocks(view, into ?? buffer, into === undefined ? "the buffer" : "into");
  if (into !== undefined) expectLength("the buffer", buffer, blocks.own.length, "this rank's block of into");
  return { blocks, input: into === undefined ? blocks.own : whole(buffer), output: whole(blocks.total) };
}

/** All the blocks, into this rank's. */
function scattering(view: View): Usage & { blocks: Blocks } {
  const { buffer, into } = view;
  const blocks = new Blocks(view, buffer, "the buffer");
  expectLength("into", into, blocks.own.length, "this rank's block of the buffer");
  return { blocks, input: whole(buffer), output: into === undefined ? blocks.own : whole(into) };
}

/** Counts by rank for a rank that deals only with the root. Away from the root, `counts` may be left out. */
function withRootOnly({ call, rank, size, root }: View, count: number): number[] {
  if (call.counts.length > 0 && call.counts[rank] !== count) {
    throw invalid(`this rank's block has ${count} elements, but counts gives it ${call.counts[rank] ?? "none"}`);
  }
  return Array.from({ length: size }, (_, other) => (other === root ? count : 0));
}

function vectors(view: View, traits: Traits): Usage {
  const { rank, root, buffer, into } = view;
  const hasResult = getsResult(traits, rank, root, into === undefined);
  if (!givesInput(traits, rank, root)) {
    return hasResult ? { count: into ?? buffer, output: whole(into ?? buffer) } : {};
  }
  return elementwise(view, hasResult);
}

function gather(view: View, { rooted }: Traits): Usage {
  const { rank, root, buffer } = view;
  if (rooted && rank !== root) {
    return { input: whole(buffer), pairs: { sends: withRootOnly(view, buffer), receives: [] } };
  }
  const { blocks, ...buffers } = gathering(view);
  if (!rooted) return { ...buffers, ...blocks.signature };
  return { ...buffers, pairs: { sends: withRootOnly(view, blocks.own.length), receives: blocks.counts } };
}

function scatter(view: View, { rooted }: Traits): Usage {
  const { rank, root, buffer, into } = view;
  if (rooted && rank !== root) {
    return { output: whole(into ?? buffer), pairs: { sends: [], receives: withRootOnly(view, into ?? buffer) } };
  }
  const { blocks, input, output } = scattering(view);
  if (!rooted) return { input, output, ...blocks.signature };
  const pairs = { sends: blocks.counts, receives: withRootOnly(view, blocks.own.length) };
  return { input, output: into === undefined ? undefined : output, pairs };
}

function exchange(view: View): Usage {
  const { buffer, into, call } = view;
  const sent = new Blocks(view, buffer, "the buffer");
  if (call.counts.length === 0 && call.receiveCounts.length === 0)
    return { ...elementwise(view, true), ...sent.signature };
  const sends = sent.counts;
  const expected = call.receiveCounts.length > 0 ? call.receiveCounts : sends;
  if (into === undefined && expected.some((count, rank) => count !== sends[rank])) {
    throw invalid("in place, a rank must receive from each rank as much as it sends there; pass into");
  }
  const receives = new Blocks(view, into ?? buffer, "into", expected).counts;
  return { input: whole(buffer), output: whole(into ?? buffer), pairs: { sends, receives } };
}

const LAYOUTS = { vector: vectors, gather, scatter, exchange };

function opOf({ collective, op, type }: Call): ReduceOp {
  if (!isReduction(collective)) return ReduceOp.UNSPECIFIED;
  if (!(op in ReduceOp)) throw invalid(`the op is ${nameOf(ReduceOp, op)}`);
  if (isIntegerOp(op) && isFloat(type)) {
    throw invalid(`${nameOf(ReduceOp, op)} is for integers, and the type is ${nameOf(DataType, type)}`);
  }
  return op || ReduceOp.SUM;
}

/** `bytes` are the lengths of the call's buffers; `into` has none when the call works in place. */
export function shapeOf(
  call: Call,
  bytes: { buffer: number; into: number | undefined },
  { rank, size, reproducible }: { rank: number; size: number; reproducible: boolean },
): Shape {
  const { collective, algorithm } = call;
  const name = nameOf(Collective, collective);
  const traits = traitsOf(collective);
  if (!traits || traits.scope === "internal") throw invalid(`the collective is ${name}`);
  if (algorithm.length > MAX_TEXT_LENGTH)
    throw invalid(`an algorithm's name has ${MAX_TEXT_LENGTH} characters at most`);
  const type = hasBuffer(traits) ? call.type : DataType.UNSPECIFIED;
  if (hasBuffer(traits) && !(type && type in DataType)) throw invalid(`the type is ${nameOf(DataType, type)}`);
  if (call.counts.length > 0 && traits.layout === "vector") throw invalid(`${name} takes no counts`);
  if (call.receiveCounts.length > 0 && traits.layout !== "exchange") throw invalid(`${name} takes no receive counts`);
  if (collective === Collective.SEND && call.root === undefined) throw invalid("a send needs the rank to send to");
  const root = call.root ?? 0;
  if (root >= size && (traits.rooted || traits.scope === "pair")) {
    throw invalid(`there is no rank ${root} in a group of ${size}`);
  }
  const op = opOf(call);

  const width = elementBytes(type);
  const elementsIn = (length: number): number => {
    if (length % width === 0) return length / width;
    throw invalid(`a buffer of ${length} bytes is not a whole number of ${nameOf(DataType, type)}`);
  };
  const into = bytes.into === undefined ? undefined : elementsIn(bytes.into);
  const {
    input,
    output,
    count = 0,
    counts = [],
    pairs,
  } = LAYOUTS[traits.layout]({ call, rank, size, root, buffer: elementsIn(bytes.buffer), into }, traits);
  if (isPairOp(op) && [count, ...counts].some((elements) => elements % 2 !== 0)) {
    throw invalid(`${nameOf(ReduceOp, op)} works on (value, index) pairs, so counts must be even`);
  }

  const signature: Signature = {
    collective,
    type,
    op,
    root: traits.rooted ? root : 0,
    count,
    counts,
    pairwise: pairs !== undefined,
    reproducible: traits.reduces && (call.reproducible ?? reproducible),
    algorithm,
  };
  const inBytes = ({ offset, length } = whole(0)): Extent => ({ offset: offset * width, length: length * width });
  const args = { rank, signature, sends: pairs?.sends ?? [], receives: pairs?.receives ?? [] };
  return { args, input: inBytes(input), output: inBytes(output) };
}
