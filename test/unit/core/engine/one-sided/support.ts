import { readFileSync, readdirSync } from "node:fs";
import { expect, onTestFinished } from "vitest";
import type { Lab } from "../../../../../cli/lab/lab.js";
import type { Group, SegmentOptions, Segment } from "../../../../../clients/typescript/index.js";
import { eventually } from "../../groups/failures/support.js";
import { joinAll, type Rank } from "../../../../support/cluster.js";

/** Small enough that a few kilobytes take many chunks, which overtake each other. */
export const SMALL_CHUNKS = { tuning: { chunk_bytes: 1024, window: 3 } };

/** Every kind of rank: two that share a DPU, one served by its host, and a program on a DPU. */
export async function joinMixed(lab: Lab): Promise<Rank[]> {
  const [first, second] = lab.nodes;
  const sockets = [first.host.socket, second.host.socket, first.host.socket, second.host.socket, second.dpu.socket];
  const ranks = await joinAll(lab, sockets, (rank) => ({ placement: rank === 3 ? "host" : "dpu" }));
  expect(new Set(ranks[0].group.members.map(({ node }) => node)).size).toBe(2);
  return ranks;
}

/** Stops a node's DPU agent, so that transfers with it cannot finish. Returns a function that resumes the agent. */
export async function stopDpu(lab: Lab, node: number): Promise<() => void> {
  const { pid } = lab.nodes[node].dpu;
  const resume = () => void process.kill(pid, "SIGCONT");
  const isStopped = (thread: string) => readFileSync(`/proc/${pid}/task/${thread}/stat`, "utf8").includes(") T ");
  onTestFinished(resume);
  process.kill(pid, "SIGSTOP");
  await eventually(() => expect(readdirSync(`/proc/${pid}/task`).every(isStopped)).toBe(true), 1);
  return resume;
}

/** A round trip to the rank's engine, which has then handled all the rank's earlier posts. */
export const reachEngine = (group: Group) => group.health();

export const createAll = (ranks: Rank[], id: number, options: SegmentOptions) =>
  Promise.all(ranks.map(({ group }) => group.createSegment(id, options)));

export async function contentsOf(segment: Segment): Promise<Buffer> {
  const bytes = Buffer.alloc(segment.bytes);
  await segment.get(bytes);
  return bytes;
}

/** No byte is 0, and no stretch repeats at a chunk's distance. */
export function noise(length: number, seed: number): Buffer {
  const bytes = Buffer.alloc(length);
  for (let at = 0, state = seed; at < length; at++) {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    bytes[at] = 1 + ((state >>> 16) % 255);
  }
  return bytes;
}

export function thrownBy(post: () => unknown): unknown {
  try {
    post();
  } catch (error) {
    return error;
  }
  return "it was posted";
}
