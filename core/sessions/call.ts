// Takes one call from a session to its engine, and its result back.
import { Collective, type Call, type CallResult, type Failure, type Operand } from "../../proto/api.js";
import { OfframpError, fromFailure } from "../../proto/errors.js";
import type { Complete, Submit } from "../../proto/internal.js";
import { MAX_TIMEOUT_MS, SMALL_BUFFER_BYTES } from "../../proto/limits.js";
import type { Membership } from "../groups/membership.js";
import type { CallSummary } from "../groups/recorder.js";
import { overlap, type Segment, type Use } from "./segment.js";
import { checkInline, type Segments } from "./segments.js";
import { shapeOf, type Extent, type Shape } from "./shape.js";

const NOTHING = new Uint8Array();

/** Where one of a call's buffers is. */
interface Place extends Extent {
  /** Unset for an inline buffer. */
  readonly segment?: Segment;
  /** Unset for a range, and for zeros. */
  readonly data?: Uint8Array;
}

export type Outcome = { result: CallResult } | { error: Failure; unfenced: boolean };

export function checkTimeout(timeoutMs: number, fallback: number): number {
  if (timeoutMs <= MAX_TIMEOUT_MS) return timeoutMs || fallback;
  throw new OfframpError("INVALID_ARGUMENT", `the timeout is ${timeoutMs} ms, and may be ${MAX_TIMEOUT_MS} at most`);
}

export const summaryOf = ({ sequence, collective, type, op, root }: Call, bytes = 0): CallSummary => ({
  sequence,
  collective,
  type,
  op,
  root,
  bytes,
});

/** A call that has passed every check that holds from one start to the next. */
export class CheckedCall {
  private readonly source: Place;
  private readonly target: Place;
  private readonly shape: Shape;
  private readonly timeoutMs: number;

  constructor(
    readonly call: Call,
    readonly membership: Membership,
    private readonly segments: Segments,
  ) {
    if (call.refusal) throw fromFailure(call.refusal);
    const { rank, size, terms } = membership;
    const buffer = (this.source = this.placeOf(call.buffer));
    const into = call.into?.place && this.placeOf(call.into);
    const shared = into !== undefined && into.segment !== undefined && into.segment === buffer.segment;
    const same = shared && into.length > 0 && into.offset === buffer.offset && into.length === buffer.length;
    if (shared && !same && overlap(buffer, into)) {
      throw new OfframpError("INVALID_ARGUMENT", "the buffer and into overlap; leave out into to work in place");
    }
    this.target = into && !same ? into : buffer;
    const bytes = { buffer: buffer.length, into: this.target === buffer ? undefined : this.target.length };
    this.shape = shapeOf(call, bytes, { rank, size, reproducible: terms.reproducible });
    this.timeoutMs = checkTimeout(call.timeoutMs, terms.timeoutMs);
  }

  /** The segments of its buffers; undefined for one that is inline and not empty. */
  get buffers(): (Segment | undefined)[] {
    return [this.source, this.target]
      .filter(({ segment, length }) => segment ?? length > 0)
      .map(({ segment }) => segment);
  }

  /** Throws what should refuse the call; else `done` is called once, perhaps before this returns. */
  start(done: (outcome: Outcome) => void): void {
    const { call, membership, shape } = this;
    const undo: (() => void)[] = [];
    const release = (): void => undo.forEach((step) => step());
    try {
      const source = this.reachable(this.source, undo);
      const target = this.target === this.source ? source : this.reachable(this.target, undo);
      const input = within(source, shape.input);
      const output = within(target, shape.output);
      claim(input, output, undo);

      const submit = {
        ticket: 0,
        sequence: 0,
        claim: shape.claim,
        input: this.inputOf(input),
        output: this.outputOf(output),
        // A result that comes back in a frame replaces all of the output, so the engine must fill in all of it.
        inPlace: source === target && (output.length === 0 || output.length > SMALL_BUFFER_BYTES),
        timeoutMs: this.timeoutMs,
        peer: call.root,
        tag: call.tag,
      };
      const { type, op } = shape.claim.signature!;
      const bytes = Math.max(source.length, target.length);
      const summary = { ...summaryOf(call, bytes), type, op, sequence: membership.nextSequence };
      membership.submit(submit, summary, (complete, unfenced) => {
        const outcome = complete.error
          ? { error: complete.error, unfenced }
          : { result: this.resultOf(complete, output) };
        release();
        done(outcome);
      });
    } catch (error) {
      release();
      throw error;
    }
  }

  private placeOf(operand: Operand | undefined): Place {
    const place = operand?.place;
    if (place?.$case === "range") {
      return { segment: this.segments.resolve(place.range), offset: place.range.offset, length: place.range.length };
    }
    const data = place?.$case === "data" ? place.data : undefined;
    const length = data?.length ?? (place?.$case === "zeros" ? place.zeros : 0);
    checkInline(length);
    return { data, offset: 0, length };
  }

  /** An inline buffer too large for a frame gets a segment for the length of the call. */
  private reachable(place: Place, undo: (() => void)[]): Place {
    const { data, length } = place;
    if (place.segment || length <= SMALL_BUFFER_BYTES) return place;
    const segment = this.segments.create(length);
    undo.push(() => segment.release());
    if (data) segment.region.view(0, length).set(data);
    return { segment, offset: 0, length };
  }

  private spanOf({ segment, offset, length }: Place) {
    return this.membership.port.link.grant({ region: segment!.region, offset, length });
  }

  private inputOf(input: Place): Submit["input"] {
    const { segment, data, offset, length } = input;
    if (length > SMALL_BUFFER_BYTES) return { $case: "inputSpan", inputSpan: this.spanOf(input) };
    const inputData = segment
      ? Buffer.from(segment.region.view(offset, length))
      : data?.subarray(offset, offset + length);
    return { $case: "inputData", inputData: inputData ?? Buffer.alloc(length) };
  }

  private outputOf(output: Place): Submit["output"] {
    if (output.length > SMALL_BUFFER_BYTES) return { $case: "outputSpan", outputSpan: this.spanOf(output) };
    return { $case: "outputLength", outputLength: output.length };
  }

  private resultOf(complete: Complete, output: Place): CallResult {
    const length = this.call.collective === Collective.RECEIVE ? complete.length : output.length;
    const inline = this.target.segment === undefined;
    const framed = output.length <= SMALL_BUFFER_BYTES;
    const region = output.segment?.region;
    let data: Uint8Array = NOTHING;
    if (inline) data = framed ? complete.output : Buffer.from(region!.view(output.offset, length));
    // The session may have closed since.
    else if (framed && !region!.released) region!.view(output.offset, length).set(complete.output);
    const { algorithm, sender } = complete;
    return {
      executedOn: this.membership.executedOn,
      data,
      algorithm,
      sender,
      offset: this.shape.output.offset,
      length,
    };
  }
}

const within = (place: Place, { offset, length }: Extent): Place => ({
  ...place,
  offset: place.offset + offset,
  length,
});

/** Marks a call's bytes as in use, unless another call's are in the way. */
function claim(input: Place, output: Place, undo: (() => void)[]): void {
  const uses: [Segment | undefined, Use][] = [
    [input.segment, { offset: input.offset, length: input.length, writes: false }],
    [output.segment, { offset: output.offset, length: output.length, writes: true }],
  ];
  for (const [segment, use] of uses) segment?.checkFree(use);
  for (const [segment, use] of uses) {
    segment?.uses.add(use);
    undo.push(() => segment?.uses.delete(use));
  }
}
