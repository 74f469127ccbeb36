import { readFileSync } from "node:fs";
import type { LabNode } from "../../../../cli/lab/lab.js";

export const sortedLines = (text: string) => text.split("\n").filter(Boolean).sort();

/** The bytes that a node has sent to the others, by the kernel's count on its card's uplink. */
export function sentToFabric({ dpu }: LabNode): number {
  const counters = /^ *p0:(.*)/m.exec(readFileSync(`/proc/${dpu!.pid}/net/dev`, "utf8"))![1];
  return Number(counters.trim().split(/ +/)[8]);
}
