import { ErrorCode, type Extent, type Failure } from "../../../proto/api.js";
import { toFailure } from "../../../proto/errors.js";
import type { Done, Link } from "../../links/link.js";
import { viewOf, type LocalSpan, type Region } from "../../memory/region.js";

export type Finish = (error?: Failure) => void;

type Way = "load" | "store";

/** Moves bytes between a staging buffer and the memory at `offset`. `done` may be called before it returns. */
type Move = (way: Way, buffer: LocalSpan, offset: number, done: Finish) => void;

export const GONE: Failure = { code: ErrorCode.PEER_LOST, message: "the memory is gone, with its owner", ranks: [] };

/** Bytes that an engine can reach, wherever they are, until they are closed. */
export class Memory {
  /** Why it was closed. */
  failure: Failure | undefined;
  private busy = 0;
  private readonly whenIdle: (() => void)[] = [];

  constructor(
    readonly length: number,
    private readonly reach: Move,
  ) {}

  /** In this process. */
  static of(bytes: Pick<Region, "length" | "view">): Memory {
    return new Memory(bytes.length, (way, buffer, offset, done) => {
      const own = bytes.view(offset, buffer.length);
      if (way === "load") viewOf(buffer).set(own);
      else own.set(viewOf(buffer));
      done();
    });
  }

  static holding(data: Uint8Array): Memory {
    return Memory.of({ length: data.length, view: (offset, length) => data.subarray(offset, offset + length) });
  }

  move(way: Way, buffer: LocalSpan, offset: number, done: Finish): void {
    if (this.failure || buffer.region.released) return done(this.failure ?? GONE);
    this.busy++;
    this.reach(way, buffer, offset, (error) => {
      this.busy--;
      done(error);
      if (this.busy === 0 && this.failure) for (const then of this.whenIdle.splice(0)) then();
    });
  }

  /** Closing a slice leaves the whole open. */
  slice(start: number, length: number): Memory {
    return new Memory(length, (way, buffer, offset, done) => this.move(way, buffer, start + offset, done));
  }

  /** Later moves fail. `then` is called once those under way are over: a frame sent from there is a fence. */
  close(failure: Failure, then: () => void = () => {}): void {
    this.failure ??= failure;
    if (this.busy === 0) then();
    else this.whenIdle.push(then);
  }
}

/** A rank's own memory, over the link to its home agent. */
export class HomeMemory {
  private readonly underWay = new Set<Done>();

  constructor(private readonly link: Link) {}

  /** The extent's `segment` is a region that the home agent has granted. */
  at({ segment: region, offset: start, length }: Extent): Memory {
    return new Memory(length, (way, buffer, offset, done) => {
      if (this.link.closure) return done(GONE);
      const over: Done = (ok) => void (this.underWay.delete(over) && done(ok ? undefined : GONE));
      this.underWay.add(over);
      try {
        this.link[way === "load" ? "read" : "write"](
          buffer,
          { region, offset: start + offset, length: buffer.length },
          over,
        );
      } catch (error) {
        // The buffer could not be pinned, unless this came from `done`.
        if (!this.underWay.delete(over)) throw error;
        done(toFailure(error));
      }
    });
  }

  /** A link that closes finishes nothing, and would keep the group's buffers from its other ranks. */
  abandonIfLost(): void {
    if (this.link.closure) for (const over of this.underWay) over(false);
  }
}
