// Works out which bytes of the caller's arrays a call reads and writes. When the agent or libofframp sees only copies
// of the arrays, this client must check pending calls for overlap itself.
import { invalid } from "../../common/errors.js";
import { getsResult, givesInput, traitsOf } from "../../common/calls/collectives.js";
import { elementBytes } from "../../common/calls/datatypes.js";
import { overlap, type Arguments } from "./arguments.js";

export interface Access {
  readonly reads: Uint8Array | undefined;
  readonly writes: Uint8Array | undefined;
}

/** Follows the table of buffers in docs/clients/api.md. */
export function accessOf({ call, buffer, into }: Arguments, rank: number, size: number): Access {
  const [traits, root] = [traitsOf(call.collective)!, call.root ?? 0];
  const reads = givesInput(traits, rank, root) ? buffer : undefined;
  if (!getsResult(traits, rank, root, into === undefined)) return { reads, writes: undefined };
  const holdsAllBlocks = traits.layout === "scatter" && reads !== undefined;
  return { reads, writes: into ?? (holdsAllBlocks ? ownBlock(reads, call, rank, size) : buffer) };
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
export class PendingAccesses {
  private readonly byBuffer = new WeakMap<ArrayBufferLike, Set<Access>>();

  /**
   * Throws if the call shares bytes with a pending call and either writes them. Returns a function that ends the
   * tracking.
   */
  track(access: Access): () => void {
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
