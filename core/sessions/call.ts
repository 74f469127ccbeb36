// Passes one call from a session to its engine, and returns the result.
//
// Ranks that are not direct use this path. A small buffer travels inside the Submit and Complete frames. A larger
// buffer is in a segment, which the agent grants to the engine.
import { Collective, type Call, type CallResult, type Failure, type Operand } from "../../common/api.js";
import { OfframpError, fromFailure, messageOf, toFailure } from "../../common/errors.js";
import type { Complete, Submit } from "../../common/agents/internal.js";
import { SMALL_BUFFER_BYTES } from "../../common/limits.js";
import { shapeOf, type Extent, type Shape } from "../../common/calls/shape.js";
import { checkTimeout } from "../../common/calls/start-rules.js";
import type { Membership } from "../groups/membership.js";
import type { CallSummary } from "../groups/recorder.js";
import { overlap, type Segment, type Use } from "./segment.js";
import { checkInline, type Segments } from "./segments.js";

const NOTHING = new Uint8Array();

/** Where one of a call's buffers is. */
interface Place extends Extent {
  /** Unset for an inline buffer. */
  readonly segment?: Segment;
  /** Unset for a range, and for zeros. */
  readonly data?: Uint8Array;
}

/** The input and output of one start, in memory that an engine can reach. */
interface Staged {
  readonly input: Place;
  readonly output: Place;
  readonly inPlace: boolean;
  readonly temporaries: readonly Segment[];
}

export type Outcome = { result: CallResult } | { error: Failure; unfenced: boolean };

export const summaryOf = ({ sequence, collective, type, op, root }: Call): CallSummary => ({
  sequence,
  collective,
  type,
  op,
  root,
  bytes: 0,
});

/** A call whose arguments have been checked. A plan starts the same CheckedCall many times. */
export class CheckedCall {
  /** Without its operands. */
  readonly call: Call;
  private readonly source: Place;
  private readonly target: Place;
  private readonly shape: Shape;
  private readonly timeoutMs: number;
  private readonly bytes: number;
  /** Cached between starts, unless the call needs temporary segments. */
  private fixed: Staged | undefined;

  constructor(
    call: Call,
    readonly membership: Membership,
    private readonly segments: Segments,
  ) {
    if (call.refusal) throw fromFailure(call.refusal);
    this.call = { ...call, buffer: undefined, into: undefined };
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
    this.bytes = Math.max(buffer.length, this.target.length);
    this.timeoutMs = checkTimeout(call.timeoutMs, terms.timeoutMs);
  }

  /** The segments of the call's buffers. An inline buffer appears as undefined, unless it is empty. */
  get buffers(): (Segment | undefined)[] {
    return [this.source, this.target]
      .filter(({ segment, length }) => segment ?? length > 0)
      .map(({ segment }) => segment);
  }

  /** The segments that each start grants to the engine. */
  get granted(): Segment[] {
    return [this.source, this.target].flatMap(({ segment, length }) => (length > SMALL_BUFFER_BYTES && segment) || []);
  }

  summary(): CallSummary {
    const { collective, type, op } = this.shape.args.signature!;
    return { sequence: this.membership.nextSequence, collective, type, op, root: this.call.root, bytes: this.bytes };
  }

  /** Throws if the call is refused. Otherwise calls `done` once, possibly before returning. */
  start(done: (outcome: Outcome) => void): void {
    const { call, membership, shape } = this;
    const { input, output, inPlace, temporaries } = this.fixed ?? this.stage();
    const reads: Use = { offset: input.offset, length: input.length, writes: false };
    const writes: Use = { offset: output.offset, length: output.length, writes: true };
    const release = (): void => {
      input.segment?.uses.delete(reads);
      output.segment?.uses.delete(writes);
      for (const segment of temporaries) segment.release();
    };
    try {
      this.checkFiles();
      input.segment?.checkFree(reads);
      output.segment?.checkFree(writes);
      input.segment?.uses.add(reads);
      output.segment?.uses.add(writes);
      const submit: Submit = {
        ticket: 0,
        sequence: 0,
        args: shape.args,
        input: this.inputOf(input),
        output: this.outputOf(output),
        inPlace,
        timeoutMs: this.timeoutMs,
        peer: call.root,
        tag: call.tag,
      };
      const answer = (complete: Complete, unfenced: boolean): void => {
        const error = complete.error ?? this.truncation();
        const outcome = error ? { error, unfenced } : { result: this.resultOf(complete, output) };
        release();
        done(outcome);
      };
      membership.submit(submit, this.summary(), answer);
    } catch (error) {
      release();
      throw error;
    }
  }

  private checkFiles(): void {
    const [input, output] = [this.source.segment, this.target.segment];
    if (!input?.region.released) input?.file?.check();
    if (output !== input && !output?.region.released) output?.file?.check();
  }

  /** If a file was truncated during the call, the result is lost and the other ranks may have received zeros. */
  private truncation(): Failure | undefined {
    try {
      this.checkFiles();
      return undefined;
    } catch (error) {
      const { rank } = this.membership;
      const message = `rank ${rank}'s buffer was lost in mid-call, so no rank's result can be trusted: ${messageOf(error)}`;
      const failure = new OfframpError("ABORTED", message, { ranks: [rank] });
      this.membership.end(failure);
      return toFailure(failure);
    }
  }

  private stage(): Staged {
    const temporaries: Segment[] = [];
    try {
      const source = this.reachable(this.source, temporaries);
      const target = this.target === this.source ? source : this.reachable(this.target, temporaries);
      const output = within(target, this.shape.output);
      // A result that comes back in a frame replaces all of the output, so the engine must fill in all of it.
      const inPlace = source === target && (output.length === 0 || output.length > SMALL_BUFFER_BYTES);
      const staged = { input: within(source, this.shape.input), output, inPlace, temporaries };
      if (temporaries.length === 0) this.fixed = staged;
      return staged;
    } catch (error) {
      for (const segment of temporaries) segment.release();
      throw error;
    }
  }

  private placeOf(operand: Operand | undefined): Place {
    const place = operand?.place;
    if (place?.$case === "range") {
      return { segment: this.segments.resolve(place.range), offset: place.range.offset, length: place.range.length };
    }
    if (place?.$case === "pointer") throw new OfframpError("INVALID_ARGUMENT", "only a direct lane can pass a pointer");
    const data = place?.$case === "data" ? place.data : undefined;
    const length = data?.length ?? (place?.$case === "zeros" ? place.zeros : 0);
    checkInline(length);
    // Copy small data, because decoded bytes are a view that would keep their whole message in memory.
    return { data: data && length <= SMALL_BUFFER_BYTES ? Buffer.from(data) : data, offset: 0, length };
  }

  /** Moves an inline buffer that is too large for a frame into a temporary segment. */
  private reachable(place: Place, temporaries: Segment[]): Place {
    const { data, length } = place;
    if (place.segment || length <= SMALL_BUFFER_BYTES) return place;
    const segment = this.segments.create(length);
    temporaries.push(segment);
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

const within = ({ segment, data, offset: start }: Place, { offset, length }: Extent): Place => ({
  segment,
  data,
  offset: start + offset,
  length,
});
