import { ErrorCode, type Failure } from "../../common/api.js";
import { sliceOf, type Bytes } from "../plane/copy.js";

export const GONE: Failure = { code: ErrorCode.PEER_LOST, message: "the memory is gone, with its owner", ranks: [] };

type Stop = (failure: Failure) => void;

/** A buffer that the engine can copy to or from, local or remote. Closing it stops the copies that use it. */
export class Memory {
  private closure: Failure | undefined;
  /** The copies under way. */
  private readonly users = new Set<Stop>();
  private readonly whenIdle: (() => void)[] = [];

  constructor(
    readonly bytes: Bytes,
    private readonly whole?: Memory,
  ) {}

  get length(): number {
    return this.bytes.length;
  }

  /** Why it was closed. */
  get failure(): Failure | undefined {
    return this.closure ?? this.whole?.failure;
  }

  /** Closing a slice leaves the whole open. */
  slice(start: number, length: number): Memory {
    return new Memory(sliceOf(this.bytes, start, length), this);
  }

  /** Registers a copy. Until `leave`, `close` calls `stop` and waits for the copy. */
  enter(stop: Stop): void {
    this.users.add(stop);
    this.whole?.enter(stop);
  }

  leave(stop: Stop): void {
    this.users.delete(stop);
    if (this.users.size === 0) for (const then of this.whenIdle.splice(0)) then();
    this.whole?.leave(stop);
  }

  /** Fails later copies, and calls `then` once the running ones have stopped. A frame sent from `then` is a fence. */
  close(failure: Failure, then: () => void = () => {}): void {
    this.closure ??= failure;
    if (this.users.size === 0) return then();
    this.whenIdle.push(then);
    for (const stop of [...this.users]) stop(this.closure);
  }
}
