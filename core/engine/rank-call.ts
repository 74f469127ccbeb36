import type { Failure } from "../../common/api.js";
import type { RankArguments, Complete, Submit, Table } from "../../common/agents/internal.js";
import type { Link } from "../links/link.js";
import { GONE, Memory } from "./memory.js";
import { withNodes } from "./table.js";

const NOTHING = new Uint8Array();

type Outcome = Partial<Pick<Complete, "error" | "algorithm" | "sender" | "length">>;

/** One rank's send or receive, at its engine. It gets exactly one answer. */
export class RankCall {
  readonly args: RankArguments;
  /** The input of a send, or the output of a receive. */
  readonly memory: Memory;
  /** The same buffer, if it is small enough to travel in frames. */
  readonly framed: Uint8Array | undefined;
  private readonly deadline: NodeJS.Timeout;
  private answered = false;

  constructor(
    private readonly table: Table,
    private readonly home: Link,
    readonly submit: Submit,
    readonly sends: boolean,
    overdue: (call: RankCall) => void,
  ) {
    const buffer = sends ? submit.input : submit.output;
    this.args = submit.args!;
    if (buffer?.$case === "inputSpan") this.memory = new Memory(home.reach(buffer.inputSpan));
    else if (buffer?.$case === "outputSpan") this.memory = new Memory(home.reach(buffer.outputSpan));
    else {
      this.framed = buffer?.$case === "inputData" ? buffer.inputData : Buffer.alloc(buffer?.outputLength ?? 0);
      this.memory = new Memory(this.framed);
    }
    this.deadline = setTimeout(overdue, submit.timeoutMs, this);
  }

  /** Answers the rank once no copy touches the buffer. */
  complete({ error: cause, algorithm = "", sender = 0, length = 0 }: Outcome): void {
    if (this.answered) return;
    this.answered = true;
    clearTimeout(this.deadline);
    const error = cause && withNodes(this.table, cause);
    const output = (!error && this.framed?.subarray(0, length)) || NOTHING;
    const complete = { rank: this.args.rank, ticket: this.submit.ticket, error, output, algorithm, sender, length };
    this.memory.close(error ?? GONE, () =>
      this.home.send({ group: this.table.id, body: { $case: "complete", complete } }),
    );
  }

  fail(error: Failure): void {
    this.complete({ error });
  }
}
