// Runs a benchmark in a lab, where `offramp bench` starts the ranks itself.
import type { ChildProcess } from "node:child_process";
import { once } from "node:events";
import { dirname, join } from "node:path";
import { OfframpError, fromFailure, messageOf } from "../../common/errors.js";
import { CLI } from "../lab/agent.js";
import type { LabFile } from "../lab/lab-file.js";
import { spawnOn } from "../lab/run.js";
import type { Assignment, RankMessage } from "./rank.js";
import type { Listener, Report, Settings } from "./settings.js";

const RANK_PROGRAM = join(dirname(CLI), "bench", "rank.js");
/** Each rank is a Node process, and all run on this machine. */
const MAX_RANKS = 128;

export interface LabRun extends Listener {
  /** Default: 1. */
  readonly ranksPerNode?: number;
  readonly signal?: AbortSignal;
}

/** Starts ranks on every host of `lab`, numbered node by node, and returns rank 0's report. Leaves none running. */
export async function benchInLab(lab: LabFile, settings: Settings, run: LabRun = {}): Promise<Report> {
  const { ranksPerNode = 1, signal } = run;
  const size = lab.nodes.length * ranksPerNode;
  if (size > MAX_RANKS)
    throw new OfframpError("INVALID_ARGUMENT", `a lab runs at most ${MAX_RANKS} ranks, not ${size}`);
  signal?.throwIfAborted();
  const name = `bench-${crypto.randomUUID()}`;
  const children: ChildProcess[] = [];
  const exits: Promise<unknown>[] = [];
  const killAll = (): void => children.forEach((child) => child.kill("SIGKILL"));

  const startRank = (rank: number): Promise<Report> =>
    new Promise((resolve, reject) => {
      const { host } = lab.nodes[Math.floor(rank / ranksPerNode)]!;
      const assignment: Assignment = { socket: host.socket, join: { name, rank, size }, settings };
      const command = [process.execPath, RANK_PROGRAM, JSON.stringify(assignment)];
      const child = spawnOn(lab, host, command, { stdio: ["ignore", "ignore", "inherit", "ipc"], detached: true });
      const lost = (how: string): void =>
        reject(new OfframpError("PEER_LOST", `rank ${rank} ${how}`, { ranks: [rank] }));
      children.push(child);
      exits.push(
        once(child, "exit").then(
          ([status, killer]) => lost(killer ? `was killed by ${killer}` : `exited with status ${status}`),
          (error) => lost(`did not start: ${messageOf(error)}`),
        ),
      );
      child.on("message", ({ setup, row, report, failure }: RankMessage) => {
        if (setup && setup.nodes !== lab.nodes.length) {
          reject(
            new OfframpError("INTERNAL", `the ranks are on ${setup.nodes} of the lab's ${lab.nodes.length} nodes`),
          );
        } else if (setup) run.setup?.(setup);
        if (row) run.row?.(row);
        if (report) resolve(report);
        if (failure) reject(fromFailure(failure));
      });
    });

  signal?.addEventListener("abort", killAll);
  try {
    const [report] = await Promise.all(Array.from({ length: size }, (_, rank) => startRank(rank)));
    return report!;
  } finally {
    signal?.removeEventListener("abort", killAll);
    killAll();
    await Promise.all(exits);
  }
}
