import type { Failure } from "../../proto/api.js";
import type { Claim, Complete, Span, Submit } from "../../proto/internal.js";
import type { Done, Link } from "../links/link.js";
import { viewOf, type LocalSpan } from "../memory/region.js";
import type { LocalRank } from "../schedules/schedule.js";

const NOTHING = new Uint8Array();

export interface Source {
  load(into: LocalSpan, offset: number, done: Done): void;
}

export interface Target {
  store(from: LocalSpan, offset: number, done: Done): void;
}

export const sourceOf = (data: Uint8Array): Source => ({
  load(into, offset, done) {
    viewOf(into).set(data.subarray(offset, offset + into.length));
    done(true);
  },
});

type Outcome = Partial<Pick<Complete, "error" | "algorithm" | "sender" | "length">>;

/** One rank's call at its engine: its buffers, wherever they are, and the one answer that it is owed. */
export class RankCall implements Source, Target {
  readonly claim: Claim;
  /** The buffers, when they are small enough to travel in frames. */
  readonly input: Uint8Array | undefined;
  output: Uint8Array | undefined;
  private readonly deadline: NodeJS.Timeout;
  private answered = false;

  constructor(
    private readonly group: string,
    readonly home: Link,
    readonly submit: Submit,
    overdue: (call: RankCall) => void,
  ) {
    const { input, output } = submit;
    this.claim = submit.claim!;
    this.input = input?.$case === "inputSpan" ? undefined : (input?.inputData ?? NOTHING);
    this.output = output?.$case === "outputSpan" ? undefined : Buffer.alloc(output?.outputLength ?? 0);
    this.deadline = setTimeout(overdue, submit.timeoutMs, this);
  }

  get pending(): boolean {
    return !this.answered;
  }

  get local(): LocalRank {
    return { inPlace: this.submit.inPlace, sends: this.claim.sends, receives: this.claim.receives };
  }

  /** Its buffers, in a form that other threads can use. Call it before any store. */
  shareBuffers(): Record<"input" | "output", Span | Uint8Array> {
    const { input, output } = this.submit;
    this.output &&= new Uint8Array(new SharedArrayBuffer(this.output.length));
    return {
      input: input?.$case === "inputSpan" ? input.inputSpan : new Uint8Array(this.input!),
      output: output?.$case === "outputSpan" ? output.outputSpan : this.output!,
    };
  }

  load(into: LocalSpan, offset: number, done: Done): void {
    const { input } = this.submit;
    if (input?.$case !== "inputSpan") return sourceOf(this.input!).load(into, offset, done);
    this.home.read(
      into,
      { region: input.inputSpan.region, offset: input.inputSpan.offset + offset, length: into.length },
      done,
    );
  }

  store(from: LocalSpan, offset: number, done: Done): void {
    const { output } = this.submit;
    if (output?.$case === "outputSpan") {
      const { region, offset: start } = output.outputSpan;
      return this.home.write(from, { region, offset: start + offset, length: from.length }, done);
    }
    this.output!.set(viewOf(from), offset);
    done(true);
  }

  /** Nothing may load or store afterwards. The answer follows every earlier store on the link, which is the fence. */
  complete({ error, algorithm = "", sender = 0, length }: Outcome): void {
    if (this.answered) return;
    this.answered = true;
    clearTimeout(this.deadline);
    const output = error ? NOTHING : (this.output?.subarray(0, length) ?? NOTHING);
    const complete = {
      rank: this.claim.rank,
      ticket: this.submit.ticket,
      error,
      output,
      algorithm,
      sender,
      length: length ?? 0,
    };
    this.home.send({ group: this.group, body: { $case: "complete", complete } });
  }

  fail(error: Failure): void {
    this.complete({ error });
  }
}
