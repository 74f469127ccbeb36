// A rank's segment, at the one engine that serves it. That engine alone applies its notifications and atomics.
import type { Atomic, Failure, Notification, WaitSome } from "../../../common/api.js";
import { WORD_BYTES, checkNotificationIds, checkWithin } from "../../../common/calls/one-sided.js";
import type { StoredSegment } from "../../memory/store.js";
import { Memory } from "../memory.js";
import type { Transfers } from "../transfers.js";
import type { RankTask } from "./rank-task.js";

interface Update {
  readonly atomic: Atomic;
  readonly done: (error: Failure | undefined, old: Uint8Array) => void;
}

const wordOf = (bytes: Uint8Array): bigint => new DataView(bytes.buffer, bytes.byteOffset).getBigUint64(0, true);

/** Applies the atomic to `word`, and returns the old value. */
function apply({ operand, expected }: Atomic, word: Uint8Array): Uint8Array {
  const old = word.slice();
  if (!expected) new DataView(word.buffer, word.byteOffset).setBigUint64(0, wordOf(old) + wordOf(operand), true);
  else if (wordOf(old) === wordOf(expected)) word.set(operand);
  return old;
}

export class ServedSegment {
  /** The ranks that may access the segment. */
  reach: Set<number> | "all" = new Set();
  /** Set for a collective segment. `outcome` is set once its creation has ended. */
  creation: { outcome?: { error: Failure | undefined } } | undefined;
  readonly awaiting = new Set<RankTask>();
  /** The values of the notifications that are set, by id. */
  private readonly notifications = new Map<number, number>();
  private readonly waiters = new Map<RankTask, WaitSome>();
  /** The atomics that are queued for each word being updated, by offset. */
  private readonly words = new Map<number, Update[]>();
  private flushes: Promise<unknown> | undefined;

  constructor(
    /** "segment 3 of rank 1". */
    readonly name: string,
    readonly memory: Memory,
    /** How many segments the rank added before this one. */
    readonly serial: number,
    private readonly stored?: StoredSegment,
  ) {}

  slice(offset: number, length: number): Memory {
    checkWithin(offset, length, this.name, this.memory.length);
    return this.memory.slice(offset, length);
  }

  /** Returns a failure if the segment has been deleted. */
  notify({ id, value }: Notification): Failure | undefined {
    if (this.memory.failure) return this.memory.failure;
    this.notifications.set(id, value);
    for (const [task, { first, count }] of this.waiters) {
      if (id >= first && id < first + count && this.waiters.delete(task))
        task.finish(undefined, { notification: id, value });
    }
    return undefined;
  }

  waitSome(task: RankTask, wait: WaitSome): void {
    const { first, count, timeoutMs = 0 } = wait;
    checkNotificationIds(first, count);
    if (count === 0) return task.finish(undefined, { notification: first });
    const id = this.lowestSet(first, first + count);
    if (id !== undefined) return task.finish(undefined, { notification: id, value: this.notifications.get(id)! });
    this.waiters.set(task, wait);
    const which = count === 1 ? `notification ${first}` : `a notification from ${first} to ${first + count - 1}`;
    task.wait(timeoutMs, `${which} of ${this.name}`, () => this.waiters.delete(task));
  }

  reset(id: number): number {
    checkNotificationIds(id, 1);
    const value = this.notifications.get(id) ?? 0;
    this.notifications.delete(id);
    return value;
  }

  atomic(transfers: Transfers, update: Update): void {
    const { offset } = update.atomic;
    checkWithin(offset, WORD_BYTES, this.name, this.memory.length);
    const waiting = this.words.get(offset);
    if (waiting) return void waiting.push(update);
    this.words.set(offset, [update]);
    this.updateWord(transfers, offset);
  }

  flush(): Promise<void> {
    const flushing = this.stored?.flush() ?? Promise.resolve();
    this.flushes = Promise.allSettled([this.flushes, flushing]).then(() => {});
    return flushing;
  }

  /** `then` is called once no copy or flush touches the segment's memory. */
  close(failure: Failure, then: () => void): void {
    for (const task of [...this.waiters.keys(), ...this.awaiting]) task.interrupt?.(failure);
    const release = (): void => {
      this.stored?.close();
      then();
    };
    this.memory.close(failure, () => (this.flushes ? void this.flushes.then(release) : release()));
  }

  private lowestSet(first: number, end: number): number | undefined {
    const { notifications } = this;
    if (notifications.size < end - first) {
      let lowest = end;
      for (const id of notifications.keys()) if (id >= first && id < lowest) lowest = id;
      return lowest < end ? lowest : undefined;
    }
    for (let id = first; id < end; id++) if (notifications.has(id)) return id;
    return undefined;
  }

  /** Applies all atomics that are queued for the word, in arrival order, with one load and one store. */
  private updateWord(transfers: Transfers, offset: number): void {
    const waiting = this.words.get(offset)!;
    const finish = (updates: Update[], error: Failure | undefined, olds: Uint8Array[] = []): void => {
      if (waiting.length > 0) this.updateWord(transfers, offset);
      else this.words.delete(offset);
      updates.forEach(({ done }, index) => done(error, olds[index] ?? new Uint8Array()));
    };
    const [place, word] = [this.memory.slice(offset, WORD_BYTES), new Uint8Array(WORD_BYTES)];
    transfers.copy(place, new Memory(word), (error) => {
      const updates = waiting.splice(0);
      if (error) return finish(updates, error);
      const olds = updates.map(({ atomic }) => apply(atomic, word));
      // Skip the store if the value is unchanged, as it could undo a write made since the load.
      if (wordOf(word) === wordOf(olds[0]!)) return finish(updates, undefined, olds);
      transfers.copy(new Memory(word), place, (error) => finish(updates, error, olds));
    });
  }
}
