// The pool's requests on a session. Bytes pass through the session's own memory, which the DPU reads and writes.
import type { NamedSegment, PoolCall, PoolCall_Move, SegmentKey, SessionResponse } from "../../../common/api.js";
import type { SegmentsCopyRequest_Begin, SegmentsListResponse } from "../../../common/api.js";
import { OfframpError, invalid } from "../../../common/errors.js";
import { checkName } from "../../memory/store.js";
import type { Accounts } from "../../sessions/accounts.js";
import type { PoolCalls } from "../../sessions/pool-calls.js";
import type { Segments } from "../../sessions/segments.js";
import { choosePool, listPools, type DpuPools } from "./choice.js";
import type { Copy, Key, PoolPort } from "./port.js";
import { STALL_MS } from "../services/segments.js";

interface OpenCopy {
  readonly copy: Copy;
  readonly isPut: boolean;
  /** Set while the copy waits for the client's next request. */
  stall?: NodeJS.Timeout | undefined;
  /** Resolves once the copy holds no space in the pool. */
  end(): Promise<void>;
}

export class SessionPool implements PoolCalls {
  /** A copy's number is reserved as soon as its Begin arrives. */
  private readonly copies = new Map<number, OpenCopy | undefined>();
  private closed = false;

  constructor(
    private readonly user: string,
    private readonly segments: Segments,
    private readonly accounts: Accounts,
    private readonly dpus: () => DpuPools,
  ) {}

  async handle({ copy: id, op }: PoolCall): Promise<SessionResponse["body"]> {
    const answer = (pool: SegmentsListResponse): SessionResponse["body"] => ({ $case: "pool", pool });
    const { user } = this;
    switch (op?.$case) {
      case "list":
        return answer(
          await this.accounts.asCall(user, () => listPools(this.dpus(), op.list.dpu, user === "root" ? "" : user)),
        );
      case "remove":
        return answer({ pools: [], segments: [await this.withPool(op.remove, (port, key) => port.remove(key))] });
      case "begin":
        return answer({ pools: [], segments: [await this.begin(id, op.begin)] });
      case "move":
        return void (await this.move(id, op.move));
      case "commit":
        return void (await this.commit(id, op.commit));
      default:
        throw invalid("the pool's request is empty, or newer than this agent");
    }
  }

  close(): void {
    this.closed = true;
    // A copy that is busy ends when its current request finishes.
    for (const open of this.copies.values()) if (open?.stall) void open.end();
  }

  private withPool<Result>(
    given: SegmentKey | undefined,
    work: (port: PoolPort, key: Key) => Promise<Result>,
  ): Promise<Result> {
    return this.accounts.asCall(this.user, async () => {
      if (given?.user) throw invalid("a session reaches only its own user's segments; leave out the user");
      const key = { user: this.user, name: given?.name ?? "" };
      checkName(key.name);
      return work(await choosePool(this.dpus(), given!.dpu, key), key);
    });
  }

  private begin(id: number, { key, putLength }: SegmentsCopyRequest_Begin): Promise<NamedSegment> {
    if (this.copies.has(id)) throw invalid(`this session already has a copy ${id}`);
    this.copies.set(id, undefined);
    return new Promise((begun, failed) => {
      const follow = (copy: Copy): Promise<void> =>
        new Promise((finish) => {
          const end = (): Promise<void> => {
            this.stopWaiting(open);
            finish();
            return over;
          };
          const open: OpenCopy = { copy, isPut: putLength !== undefined, end };
          this.copies.set(id, open);
          this.awaitCaller(open);
          begun(copy.segment);
        });
      const over = this.withPool(key, (port, found) => port.copy(found, putLength, follow))
        .finally(() => this.copies.delete(id))
        .catch(failed);
    });
  }

  private async move(id: number, { memory, offset, length }: PoolCall_Move): Promise<void> {
    const segment = this.segments.resolve({ segment: memory, offset, length });
    const open = this.take(id);
    const { region } = segment;
    segment.unpinIfChanged();
    segment.grants++;
    region.hold();
    try {
      await open.copy.move({ region, offset, length });
    } finally {
      region.drop();
      segment.grants--;
      this.awaitCaller(open);
    }
  }

  private async commit(id: number, wanted: boolean): Promise<void> {
    const open = this.take(id);
    try {
      if (wanted && open.isPut) await open.copy.commit();
    } finally {
      await open.end();
    }
  }

  private take(id: number): OpenCopy {
    const open = this.copies.get(id);
    if (!open?.stall) {
      const why = `it is busy, has ended, or made no progress for ${STALL_MS / 60_000} minutes`;
      throw new OfframpError("FAILED_PRECONDITION", `the copy takes no request: ${why}`);
    }
    this.stopWaiting(open);
    return open;
  }

  private awaitCaller(open: OpenCopy): void {
    if (this.closed) void open.end();
    else open.stall = setTimeout(() => void open.end(), STALL_MS).unref();
  }

  private stopWaiting(open: OpenCopy): void {
    clearTimeout(open.stall);
    open.stall = undefined;
  }
}
