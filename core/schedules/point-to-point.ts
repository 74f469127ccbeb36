// A matched send and receive, a chunk to a pass. Each end is a rank of this engine, or another engine.
import type { Pass } from "./schedule.js";

export type Endpoint = { readonly rank: number } | { readonly peer: number };

export function* pointToPoint(from: Endpoint, to: Endpoint, length: number, chunkBytes: number): Iterable<Pass> {
  for (let offset = 0; offset < length; offset += chunkBytes) {
    const chunk = { slot: 0, bytes: Math.min(chunkBytes, length - offset) };
    yield [
      "rank" in from ? { kind: "load", ...chunk, ...from, at: 0, offset } : { kind: "receive", ...chunk, ...from },
      "rank" in to ? { kind: "store", ...chunk, ...to, at: 0, offset } : { kind: "send", ...chunk, ...to },
    ];
  }
}
