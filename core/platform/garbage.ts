// Node reads a socket into a new buffer each time. V8 answers such garbage by collecting its whole heap, which took half
// of the CPU of an upload. Collecting the young objects first frees the buffers for a fraction of that.
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

const COLLECT_BYTES = 4 * 2 ** 20;

let collect: ((options: { type: "minor" }) => void) | undefined;
let garbage = 0;

export function noteGarbage(bytes: number): void {
  if ((garbage += bytes) < COLLECT_BYTES) return;
  garbage = 0;
  if (!collect) setFlagsFromString("--expose-gc");
  (collect ??= runInNewContext("gc") as NonNullable<typeof collect>)({ type: "minor" });
}
