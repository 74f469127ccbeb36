// A lab in network namespaces, and a job of rank processes on it.
import { fork } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { startLab, type Lab } from "../../../../../cli/lab/lab.js";
import { termsFor } from "../../../../unit/core/groups/failures/support.js";
import { range } from "../../../../support/cluster.js";

export const NODES = 3;
/** So that node 0 has two. */
export const RANKS = range(NODES + 1);
export const nodeOf = (rank: number) => rank % NODES;
/** Only a hang takes this long. */
export const HANG_MS = 60_000;

/** The same clock in every process. */
export const now = () => Number(process.hrtime.bigint() / 1000n) / 1000;

export interface RankState {
  calls: number;
  wrong: string[];
  failure?: { code: string; ranks: number[]; message: string; at: number; partlyWritten: boolean };
}

function startRank(socket: string) {
  const child = fork(fileURLToPath(new URL("rank.js", import.meta.url)), [socket], { execArgv: [] });
  const exited = once(child, "exit");
  const waiting = new Map<number, (answer: any) => void>();
  let lastId = 0;
  child.on("message", (answer: any) => waiting.get(answer.id)?.(answer));
  const ask = (command: string, argument?: unknown) =>
    new Promise<any>((resolve, reject) => {
      const id = ++lastId;
      const settle = ({ value, error }: any) => {
        clearTimeout(deadline);
        waiting.delete(id);
        if (error) reject(new Error(error));
        else resolve(value);
      };
      const deadline = setTimeout(settle, HANG_MS, { error: `a rank hangs in ${command}` });
      waiting.set(id, settle);
      child.send({ id, command, argument }, (error) => error && settle({ error: error.message }));
    });
  return { ask, exited, signal: (signal: NodeJS.Signals) => void child.kill(signal) };
}

export class Job {
  readonly ranks: ReturnType<typeof startRank>[] = [];

  private constructor(readonly lab: Lab) {
    for (const rank of RANKS) this.respawn(rank);
  }

  static async start(link: "dma" | "tcp") {
    // Small chunks, so that a small call spends most of its time moving data.
    const config = { tuning: { chunk_bytes: 16384, window: 2 } };
    return new Job(await startLab({ netns: true, nodes: NODES, link, config }));
  }

  respawn(rank: number) {
    this.ranks[rank] = startRank(this.lab.nodes[nodeOf(rank)].host.socket);
  }

  tell = (command: string, argument?: unknown, ranks = RANKS) =>
    Promise.all(ranks.map((rank) => this.ranks[rank].ask(command, argument)));

  states = (ranks = RANKS): Promise<RankState[]> => this.tell("state", undefined, ranks);

  /** Forms a new group and starts its calls. Returns the reasons why earlier attempts failed. */
  async form(): Promise<string[]> {
    const refusals: string[] = [];
    for (const deadline = now() + HANG_MS; now() < deadline;) {
      const terms = { ...termsFor(this.lab, RANKS.length), timeoutMs: HANG_MS / 2 };
      const joins = await Promise.allSettled(this.ranks.map(({ ask }, rank) => ask("join", { ...terms, rank })));
      const refused = joins.find((join) => join.status === "rejected");
      if (!refused) return this.tell("start").then(() => refusals);
      refusals.push(refused.reason.message);
    }
    throw new Error(`no group forms: ${refusals.at(-1)}`);
  }

  async stop() {
    for (const { signal } of this.ranks) signal("SIGKILL");
    await Promise.all([this.lab.stop(), ...this.ranks.map(({ exited }) => exited)]);
  }
}
