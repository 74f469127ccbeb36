// Serves the pool to the agent at the other end of a link: the host's, or this DPU's own.
import { OfframpError, invalid, toFailure } from "../../common/errors.js";
import { PoolReply, type PoolChunk, type PoolRequest } from "../../common/agents/internal.js";
import { POOL_BUFFER_BYTES } from "../../common/limits.js";
import { intercept } from "../../core/links/intercept.js";
import type { Link } from "../../core/links/link.js";
import { copy, sliceOf, type Bytes } from "../../core/plane/copy.js";
import type { Fault } from "../../core/plane/plane.js";
import { refusal } from "./folder.js";
import type { PoolSupervisor } from "./supervisor.js";
import type { Draft, Handle, Listed } from "./pool.js";

interface Copy {
  readonly handle: Handle | Draft;
  /** `begun` counts the bytes whose moves have started, and `moved` those that have arrived. */
  begun: number;
  moved: number;
}

export class PoolServer {
  private readonly copies = new Map<number, Copy>();

  /** The link must have its handler already. */
  constructor(
    private readonly supervisor: PoolSupervisor,
    private readonly link: Link,
  ) {
    intercept(link, "poolRequest", {
      frame: ({ poolRequest }) => void this.answer(poolRequest),
      closed: () => {
        for (const id of this.copies.keys()) this.close(id);
      },
    });
  }

  private async answer(request: PoolRequest): Promise<void> {
    const { supervisor, link } = this;
    const outcome = await this.perform(request).then(
      (segments) => ({ segments: (segments ?? []).map((segment) => ({ ...segment, dpu: supervisor.dpu })) }),
      (error) => ({ error: toFailure(error) }),
    );
    if (link.closure) return this.close(request.id);
    const status = request.task?.$case === "list" ? supervisor.statusFor(request.user) : undefined;
    const poolReply = PoolReply.create({ id: request.id, status, ...outcome });
    link.send({ group: "", body: { $case: "poolReply", poolReply } });
  }

  private async perform({ id, user, name, task }: PoolRequest): Promise<Listed[] | void> {
    const { supervisor } = this;
    switch (task?.$case) {
      case "list": {
        const all = (await supervisor.tryToOpen())?.list() ?? [];
        return all.filter((segment) => (!user || segment.user === user) && (!name || segment.name === name));
      }
      case "remove":
        return [await (await supervisor.pool()).remove(user, name)];
      case "put":
        return this.begin(id, await (await supervisor.pool()).draft(user, name, task.put));
      case "get":
        return this.begin(id, (await supervisor.pool()).read(user, name));
      case "move":
        return this.move(task.move);
      case "commit": {
        const { handle, moved } = this.copyOf(task.commit);
        if (!("commit" in handle) || moved !== handle.region.length) throw invalid("the put is not whole");
        return handle.commit();
      }
      case "close":
        return this.close(task.close);
      default:
        throw new OfframpError(
          "FAILED_PRECONDITION",
          `${supervisor.dpu} does not know that request; upgrade its agent`,
        );
    }
  }

  private begin(id: number, handle: Handle): Listed[] {
    this.close(id);
    this.copies.set(id, { handle, begun: 0, moved: 0 });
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

  private async move({ copy: id, ...span }: PoolChunk): Promise<void> {
    const { link } = this;
    const { length } = span;
    const state = this.copyOf(id);
    const { handle, begun } = state;
    if (length > POOL_BUFFER_BYTES || !handle.region.contains(begun, length)) throw invalid("a chunk is too long");
    if (length === 0) return;
    state.begun += length;
    let at = 0;
    const store = (to: Bytes): Promise<Fault | undefined> => {
      const from = sliceOf(link.reach(span), at, to.length);
      at += to.length;
      return copy(link.plane, from, to);
    };
    const copies =
      "commit" in handle
        ? handle.placesOf(begun, length).map(store)
        : [copy(link.plane, { region: handle.region, offset: begun, length }, link.reach(span))];
    const fault = (await Promise.all(copies)).find(Boolean);
    if (fault?.cause === "exhausted") throw new OfframpError("RESOURCE_EXHAUSTED", fault.message);
    if (fault?.cause === "fault") throw refusal(`the pool's disk failed (${fault.message}); check that disk`);
    if (fault) throw new OfframpError("UNAVAILABLE", "the DPU cannot reach the host's buffer");
    state.moved += length;
    if ("commit" in handle && state.moved < handle.region.length) handle.startFlush();
  }
}
