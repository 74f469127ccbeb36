// Frees socket buffers cheaply. Node allocates a new buffer for each read, and V8 responds with full collections, which
// cost half the CPU of an upload. Frequent minor collections free the same buffers for much less.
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
