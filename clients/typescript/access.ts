// Which bytes of the caller's arrays a call touches. Where the agent or libofframp sees only copies of them, it is this
// client that keeps two pending calls off the same bytes.
import { invalid } from "../../common/errors.js";
import { Collective } from "../../common/api.js";
import { elementBytes } from "../../common/calls/elements.js";
import { overlap, type Arguments } from "./arguments.js";

const { BROADCAST, EXSCAN, GATHER, RECEIVE, REDUCE, REDUCE_SCATTER, SCATTER, SEND } = Collective;

export interface Access {
  readonly reads: Uint8Array | undefined;
  readonly writes: Uint8Array | undefined;
}

/** By the table of buffers in docs/clients/api.md. */
export function accessOf({ call, buffer, into }: Arguments, rank: number, size: number): Access {
  const isRoot = rank === (call.root ?? 0);
  const target = into ?? buffer;
  switch (call.collective) {
    case SEND:
      return { reads: buffer, writes: undefined };
    case RECEIVE:
      return { reads: undefined, writes: target };
    case BROADCAST:
    case SCATTER:
      return isRoot ? { reads: buffer, writes: into } : { reads: undefined, writes: target };
    case REDUCE:
    case GATHER:
      return { reads: buffer, writes: isRoot ? target : undefined };
    case EXSCAN:
      return { reads: buffer, writes: rank > 0 ? target : undefined };
    case REDUCE_SCATTER:
      return { reads: buffer, writes: into ?? ownBlock(buffer!, call, rank, size) };
    default:
      return { reads: buffer, writes: target };
  }
}

function ownBlock(all: Uint8Array, { counts, type }: Arguments["call"], rank: number, size: number): Uint8Array {
  const startOf = (block: number): number =>
    counts.length === 0
      ? (block * all.length) / size
      : counts.slice(0, block).reduce((sum, count) => sum + count, 0) * elementBytes(type);
  return all.subarray(startOf(rank), startOf(rank + 1));
}

const collide = (a: Uint8Array | undefined, b: Uint8Array | undefined): boolean =>
  a !== undefined && b !== undefined && overlap(a, b);

/** The accesses of one client's pending calls. */
export class Uses {
  private readonly byBuffer = new WeakMap<ArrayBufferLike, Set<Access>>();

  /** Throws if the call would share bytes with a pending one, and either writes them. Returns what ends the claim. */
  claim(access: Access): () => void {
    const { reads, writes } = access;
    const readers = reads && this.usersOf(reads.buffer);
    const writers = writes && this.usersOf(writes.buffer);
    if (readers?.size || writers?.size) {
      for (const other of [...(readers ?? []), ...(writers ?? [])]) {
        if (collide(writes, other.writes) || collide(writes, other.reads) || collide(reads, other.writes)) {
          throw invalid("the buffer overlaps one that a pending call uses; wait for that call first");
        }
      }
    }
    readers?.add(access);
    writers?.add(access);
    return () => {
      readers?.delete(access);
      writers?.delete(access);
    };
  }

  private usersOf(buffer: ArrayBufferLike): Set<Access> {
    let users = this.byBuffer.get(buffer);
    if (!users) this.byBuffer.set(buffer, (users = new Set()));
    return users;
  }
}
