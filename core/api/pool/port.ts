// The client side of the pool protocol, over the data link to one DPU.
import type { NamedSegment } from "../../../common/api.js";
import { OfframpError, fromFailure, invalid, wrongPutLength } from "../../../common/errors.js";
import type { PoolReply, PoolRequest } from "../../../common/agents/internal.js";
import { DEFAULT_TIMEOUT_MS } from "../../../common/limits.js";
import { intercept } from "../../links/intercept.js";
import type { Link } from "../../links/link.js";
import { withTimeout } from "../../links/measure.js";
import type { LocalSpan } from "../../memory/region.js";

type Task = NonNullable<PoolRequest["task"]>;

export interface Key {
  readonly user: string;
  readonly name: string;
}

/** A put or a get that is under way. */
export interface Copy {
  readonly segment: NamedSegment;
  /** Moves the next bytes out of, or into, a shared region. */
  move(span: LocalSpan): Promise<unknown>;
  /** Throws unless every byte has been moved. */
  commit(): Promise<unknown>;
}

const ports = new WeakMap<Link, PoolPort>();

export class PoolPort {
  private readonly waiting = new Map<number, { resolve(reply: PoolReply): void; reject(error: unknown): void }>();
  private lastId = 0;
  private copies = 0;

  private constructor(private readonly link: Link) {
    intercept(link, "poolReply", {
      frame: ({ poolReply }) => this.waiting.get(poolReply.id)?.resolve(poolReply),
      closed: () => this.waiting.forEach((waiter) => waiter.reject(this.lost())),
    });
  }

  static on(link: Link): PoolPort {
    if (!ports.has(link)) ports.set(link, new PoolPort(link));
    return ports.get(link)!;
  }

  static isBusy(link: Link): boolean {
    const port = ports.get(link);
    return port !== undefined && port.copies + port.waiting.size > 0;
  }

  list(key: Key): Promise<PoolReply> {
    return this.ask({ $case: "list", list: true }, key);
  }

  async remove(key: Key): Promise<NamedSegment> {
    return (await this.ask({ $case: "remove", remove: true }, key)).segments[0]!;
  }

  /** Runs a put of `length` bytes, or a get if `length` is undefined. The copy ends when `work` does. */
  async copy<Result>(key: Key, length: number | undefined, work: (copy: Copy) => Promise<Result>): Promise<Result> {
    const begun = this.ask(length === undefined ? { $case: "get", get: true } : { $case: "put", put: length }, key);
    const id = this.lastId;
    this.copies++;
    try {
      const segment = (await begun).segments[0]!;
      let moved = 0;
      return await work({
        segment,
        move: async (span) => {
          if (moved + span.length > segment.length)
            throw invalid(`the moves come to more than the segment's ${segment.length} bytes`);
          if (this.link.isSlowToGrant(span.region)) await this.link.prepare(span.region);
          await this.ask({ $case: "move", move: { copy: id, ...this.link.grant(span) } });
          moved += span.length;
        },
        commit: async () => {
          if (moved < segment.length) throw wrongPutLength(segment.length, `only ${moved}`);
          await this.ask({ $case: "commit", commit: id });
        },
      });
    } finally {
      this.copies--;
      // Wait for the close, so that the space is free by the time the caller learns that the copy has ended.
      await this.ask({ $case: "close", close: id }).catch(() => {});
    }
  }

  private async ask(task: Task, { user, name }: Key = { user: "", name: "" }): Promise<PoolReply> {
    const id = ++this.lastId;
    if (this.link.closure) throw this.lost();
    const answer = new Promise<PoolReply>((resolve, reject) => this.waiting.set(id, { resolve, reject }));
    this.link.send({ group: "", body: { $case: "poolRequest", poolRequest: { id, user, name, task } } });
    // A silent DPU closes the link, so this timeout matters only when the DPU's disk hangs.
    const reply = await withTimeout(DEFAULT_TIMEOUT_MS, answer).finally(() => this.waiting.delete(id));
    if (reply.error) throw fromFailure(reply.error);
    return reply;
  }

  private lost(): OfframpError {
    return new OfframpError("UNAVAILABLE", `lost the DPU: ${this.link.closure?.reason}; try again once it has paired`);
  }
}
