// Serves the pool to the agent at the other end of a link: the host's, or this DPU's own.
import { OfframpError, invalid, toFailure } from "../../proto/errors.js";
import { PoolReply, type PoolChunk, type PoolRequest } from "../../proto/internal.js";
import { POOL_CHUNK_BYTES } from "../../proto/limits.js";
import { intercept } from "../../core/links/intercept.js";
import type { Link } from "../../core/links/link.js";
import { Region } from "../../core/memory/region.js";
import type { PoolKeeper } from "./keeper.js";
import type { Draft, Handle, Listed } from "./pool.js";
import { Turns } from "./turns.js";

/** Chunks in flight on a link. They are staged, because a card cannot pin the pages of a file on a disk. */
const STAGES = 4;

interface Copy {
  readonly handle: Handle | Draft;
  moved: number;
}

export class PoolServer {
  private readonly copies = new Map<number, Copy>();
  private staging: Region | undefined;
  private readonly stages = new Turns(STAGES);

  /** The link must have its handler already. */
  constructor(
    private readonly keeper: PoolKeeper,
    private readonly link: Link,
  ) {
    intercept(link, "poolRequest", {
      frame: ({ poolRequest }) => void this.answer(poolRequest),
      closed: () => {
        for (const id of this.copies.keys()) this.close(id);
        this.staging?.release();
      },
    });
  }

  private async answer(request: PoolRequest): Promise<void> {
    const { keeper, link } = this;
    const outcome = await this.perform(request).then(
      (segments) => ({ segments: (segments ?? []).map((segment) => ({ ...segment, dpu: keeper.dpu })) }),
      (error) => ({ error: toFailure(error) }),
    );
    if (link.closure) return this.close(request.id);
    const status = request.task?.$case === "list" ? keeper.status() : undefined;
    const poolReply = PoolReply.create({ id: request.id, status, ...outcome });
    link.send({ group: "", body: { $case: "poolReply", poolReply } });
  }

  private async perform({ id, user, name, task }: PoolRequest): Promise<Listed[] | void> {
    const { keeper } = this;
    switch (task?.$case) {
      case "list": {
        const all = (await keeper.tryToOpen())?.list() ?? [];
        return all.filter((segment) => (!user || segment.user === user) && (!name || segment.name === name));
      }
      case "remove":
        return [await (await keeper.pool()).remove(user, name)];
      case "put":
        return this.begin(id, await (await keeper.pool()).draft(user, name, task.put));
      case "get":
        return this.begin(id, (await keeper.pool()).read(user, name));
      case "move":
        return this.stages.take((stage) => this.move(stage * POOL_CHUNK_BYTES, task.move));
      case "commit": {
        const { handle, moved } = this.copyOf(task.commit);
        if (!("commit" in handle) || moved !== handle.region.length) throw invalid("the put is not whole");
        return handle.commit();
      }
      case "close":
        return this.close(task.close);
      default:
        throw new OfframpError("FAILED_PRECONDITION", `${keeper.dpu} does not know that request; upgrade its agent`);
    }
  }

  private begin(id: number, handle: Handle): Listed[] {
    this.close(id);
    this.copies.set(id, { handle, moved: 0 });
    return [handle.segment];
  }

  private copyOf(id: number): Copy {
    const copy = this.copies.get(id);
    if (copy) return copy;
    throw new OfframpError("NOT_FOUND", "that copy has ended");
  }

  private close(id: number): void {
    this.copies.get(id)?.handle.close();
    this.copies.delete(id);
  }

  private async move(offset: number, { copy: id, length, ...remote }: PoolChunk): Promise<void> {
    // Looked up afresh after each wait, in which the copy may end.
    const stored = (): Uint8Array => {
      const { handle, moved } = this.copyOf(id);
      if (length <= POOL_CHUNK_BYTES && handle.region.contains(moved, length)) return handle.region.view(moved, length);
      throw invalid("a chunk is too long");
    };
    const source = stored();
    const putting = "commit" in this.copyOf(id).handle;
    const staging = (this.staging ??= Region.createPrivate(STAGES * POOL_CHUNK_BYTES));
    if (!putting) staging.view(offset, length).set(source);
    const ok = await new Promise<boolean>((done) =>
      this.link[putting ? "read" : "write"]({ region: staging, offset, length }, { ...remote, length }, done),
    );
    if (!ok) throw new OfframpError("UNAVAILABLE", "the DPU cannot reach the host's buffer");
    if (putting) stored().set(staging.view(offset, length));
    this.copyOf(id).moved += length;
  }
}
