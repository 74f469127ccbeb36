// Serves PMI-1.1 and PMI-2 to one job's ranks on this machine, each over its own socket. pmi1.ts and pmi2.ts list the
// commands. PMIx, PMI_PORT, PMI-1.2's barriers among subgroups and Slurm's `ring` are not served.
import type { Duplex } from "node:stream";
import { messageOf } from "../../../common/errors.js";
import type { Caller, Dialect } from "./dialect.js";
import type { PmiJob } from "./job.js";
import { PmiNode } from "./node.js";
import { Pmi1 } from "./pmi1.js";
import { Pmi2 } from "./pmi2.js";
import { Inbox, Malformed } from "./wire.js";

/** One rank's connection. Requests are answered in order, one at a time, also in PMI-2's threaded mode. */
class Connection implements Caller {
  private readonly inbox = new Inbox();
  private dialect: Dialect = new Pmi1(this);
  /** True from the first request until finalize. A program that never uses PMI need not finalize. */
  private active = false;
  private busy = false;
  private hungUp = false;
  /** Once set, input is ignored and no failure is reported. */
  private done = false;

  constructor(
    readonly node: PmiNode,
    readonly rank: number,
    readonly appnum: number,
    private readonly socket: Duplex,
  ) {
    socket.on("data", (chunk: Buffer) => {
      if (this.done) return;
      this.inbox.add(chunk);
      this.advance();
    });
    const hangUp = (): void => {
      this.hungUp = true;
      this.advance();
    };
    socket.on("end", hangUp).on("error", hangUp).on("close", hangUp);
    socket.on("drain", () => this.advance());
  }

  finalize(): void {
    this.active = false;
  }

  abort(status: number, message: string): void {
    this.done = true;
    // Keeps the low 8 bits, as exit() does, except that a failure never turns into 0.
    this.node.job.abort(this.rank, status & 255 || Number(status !== 0), message);
  }

  upgrade(): void {
    this.dialect = new Pmi2(this);
  }

  close(): void {
    this.done = true;
    this.socket.destroy();
  }

  private advance(): void {
    try {
      while (!this.done && !this.busy && (this.hungUp || !this.socket.writableNeedDrain)) {
        const message = this.dialect.read(this.inbox);
        if (message === undefined) break;
        this.active = true;
        const reply = this.dialect.answer(message);
        if (reply instanceof Promise) this.await(reply);
        else this.send(reply);
      }
      if (this.inbox.overflows) throw new Malformed("requests without waiting for the replies");
      if (this.hungUp) this.checkHangUp();
    } catch (error) {
      this.broken(error);
    }
  }

  private await(reply: Promise<string | undefined>): void {
    this.busy = true;
    reply.then(
      (text) => {
        this.busy = false;
        this.send(text);
        this.advance();
      },
      (error) => this.broken(error),
    );
  }

  private send(text?: string): void {
    if (text !== undefined && !this.done && this.socket.writable) this.socket.write(text);
  }

  /**
   * Fails the job if the rank hung up without finalizing. A pending request gets one turn of the event loop, since a
   * finalize may be queued behind it. We wait no longer, or a fence would hide that the rank has gone.
   */
  private checkHangUp(): void {
    const check = (): void => {
      if (this.active) this.fail("closed", "closed its PMI socket without finalizing; did it call MPI_Finalize?");
      else if (!this.inbox.empty) this.fail("malformed", "sent half a PMI request, and hung up");
    };
    if (this.busy) setImmediate(check);
    else check();
  }

  private broken(error: unknown): void {
    if (error instanceof Malformed) this.fail("malformed", `broke the PMI protocol: it sent ${error.message}`);
    else this.fail("closed", `lost its PMI connection: ${messageOf(error)}`);
  }

  private fail(fault: "malformed" | "closed", reason: string): void {
    if (this.done) return;
    this.close();
    this.node.job.fail(this.rank, fault, reason);
  }
}

export class PmiServer {
  private readonly node: PmiNode;
  private readonly connections: Connection[] = [];
  private closed = false;

  constructor(job: PmiJob) {
    this.node = new PmiNode(job);
  }

  /** Takes over `socket`. `appnum` is which of the job's commands the rank runs, from 0. */
  serve(rank: number, appnum: number, socket: Duplex): void {
    if (this.closed) socket.destroy();
    else this.connections.push(new Connection(this.node, rank, appnum, socket));
  }

  /** Closes every socket, without reporting failures to the job. */
  close(): void {
    this.closed = true;
    for (const connection of this.connections.splice(0)) connection.close();
  }
}
