// The faults, and what each must do to a job. A fault is a pure function of the seed and its number.
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { promisify } from "node:util";
import type { LabAgent } from "../../../../../cli/lab/agent.js";
import { nodeOf, type Job } from "./job.js";

export interface Kind {
  /** Who is lost: the victim, or every rank of its node. Otherwise no call may fail. */
  loses?: "rank" | "node";
  /** What that node's own ranks get. By default, the same as the rest. */
  inside?: "UNAVAILABLE" | "the others are lost";
  /** The processes die, so the loss is noticed at once. */
  kills?: boolean;
  /** Its links to other DPUs each give up in their own time. */
  partitions?: boolean;
  /** It lasts until the pairing is degraded. */
  degrades?: boolean;
  /** The most that it then goes on for. */
  lingerMs: number;
  /** Returns what ends the cause. */
  inject(job: Job, victim: number): Promise<() => unknown>;
}

type Side = "host" | "dpu";
const agentOf = (job: Job, victim: number, side: Side): LabAgent => job.lab.nodes[nodeOf(victim)][side]!;

const kill =
  (side: Side): Kind["inject"] =>
  async (job, victim) => {
    const agent = agentOf(job, victim, side);
    await agent.stop("SIGKILL");
    return () => agent.start();
  };

const freeze =
  (side: Side): Kind["inject"] =>
  async (job, victim) => {
    const { pid } = agentOf(job, victim, side);
    process.kill(pid, "SIGSTOP");
    return () => process.kill(pid, "SIGCONT");
  };

/** Runs `ip` in the namespace of one of the lab's machines. */
const rewire =
  (side: Side, cut: string[], mend: string[]): Kind["inject"] =>
  async (job, victim) => {
    const [program, ...args] = [...agentOf(job, victim, side).enter, "sh", "-ec"];
    const ip = (lines: string[]) =>
      promisify(execFile)(program, [...args, lines.map((line) => `ip ${line}`).join(";")]);
    await ip(cut);
    return () => ip(mend);
  };

// A port that is off its bridge keeps its carrier, so packets vanish without a word.
const off = (port: string) => `link set ${port} nomaster`;
const on = (port: string) => `link set ${port} master ovsbr1`;
const unplug = (port: string) => rewire("dpu", [off(port)], [on(port)]);
const [TMFIFO_DOWN, TMFIFO_UP] = ["link set tmfifo_net0 down", "link set tmfifo_net0 up"];
const HOST_ADDRESS = "192.168.100.1/30 dev tmfifo_net0";

export const KINDS: Record<string, Kind> = {
  "kill a rank": {
    loses: "rank",
    kills: true,
    lingerMs: 0,
    async inject(job, victim) {
      job.ranks[victim].signal("SIGKILL");
      return () => job.respawn(victim);
    },
  },
  "kill a host agent": { loses: "node", inside: "UNAVAILABLE", kills: true, lingerMs: 2000, inject: kill("host") },
  "kill a DPU agent": { loses: "node", kills: true, lingerMs: 2000, inject: kill("dpu") },
  "freeze a rank": {
    lingerMs: 12_000,
    async inject(job, victim) {
      job.ranks[victim].signal("SIGSTOP");
      return () => job.ranks[victim].signal("SIGCONT");
    },
  },
  "freeze a host agent": { loses: "node", inside: "UNAVAILABLE", lingerMs: 4000, inject: freeze("host") },
  "freeze a DPU agent": { loses: "node", lingerMs: 4000, inject: freeze("dpu") },
  "stall a DPU agent briefly": { lingerMs: 2000, inject: freeze("dpu") },
  "cut a host from its DPU": { loses: "node", lingerMs: 6000, inject: unplug("pf0hpf") },
  "cut a node from the fabric": {
    loses: "node",
    inside: "the others are lost",
    partitions: true,
    lingerMs: 4000,
    inject: unplug("p0"),
  },
  "cut a node from the fabric briefly": {
    lingerMs: 0,
    // In one shell: starting a second can take a busy machine so long that the cut is not brief.
    inject: rewire("dpu", [`${off("p0")}; sleep 0.6`, on("p0")], []),
  },
  "cut a DPU from everything": {
    loses: "node",
    partitions: true,
    lingerMs: 6000,
    inject: rewire("dpu", [off("en3f0pf0sf0"), TMFIFO_DOWN], [on("en3f0pf0sf0"), TMFIFO_UP]),
  },
  "drop tmfifo": { degrades: true, lingerMs: 4000, inject: rewire("host", [TMFIFO_DOWN], [TMFIFO_UP]) },
  "drop tmfifo's address": {
    degrades: true,
    lingerMs: 4000,
    inject: rewire("host", [`address del ${HOST_ADDRESS}`], [`address add ${HOST_ADDRESS}`]),
  },
};

/** Each run of as many faults as there are kinds holds every kind once. That count is odd, so both links get each. */
export function faultOf(seed: number, number: number, ranks: number) {
  const draw = (...what: unknown[]) =>
    createHash("sha256").update([seed, ...what].join()).digest().readUInt32LE() / 2 ** 32; // prettier-ignore
  const names = Object.keys(KINDS).sort((a, b) => draw(a) - draw(b));
  const name = names[number % names.length];
  const kind = KINDS[name];
  return {
    number,
    name,
    kind,
    link: number % 2 === 0 ? ("dma" as const) : ("tcp" as const),
    victim: Math.floor(draw(number, "victim") * ranks),
    afterMs: 20 + draw(number, "after") * 100,
    lingerMs: draw(number, "linger") * kind.lingerMs,
  };
}

export type Fault = ReturnType<typeof faultOf>;
