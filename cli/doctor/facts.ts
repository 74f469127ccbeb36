// Gathers everything that the checks look at. This changes nothing, and makes only two calls to the local agent, which
// in turn asks its DPUs.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { withoutSettings, type Config } from "../../core/platform/config/config.js";
import { interfaceNames, localAddresses, type LocalAddress } from "../../core/platform/network/interfaces.js";
import type { Card } from "../../core/platform/pci/detect.js";
import { Side, type AgentStatus, type Inspection, type Limit, type Pairing } from "../../common/api.js";
import { nameOf } from "../../common/names.js";
import { messageOf } from "../../common/errors.js";
import { DEFAULT_SOCKET } from "../../common/limits.js";
import { inspect, listLimits } from "../agent-status.js";
import { checkConfig, type Finding } from "../config/check.js";
import { readLabFile } from "../lab/lab-file.js";

const RSHIM_READ_MS = 2000;

export interface Facts {
  readonly side: "host" | "dpu";
  /** Unset if the settings cannot be read. */
  readonly config?: Config;
  readonly findings: Finding[];
  /** Unset if the bus was not read. */
  readonly cards?: Card[];
  /** Unset if the agent does not answer; `agentError` then says why. */
  readonly agent?: AgentStatus;
  readonly agentError?: string;
  readonly pairings: Pairing[];
  readonly inspection?: Inspection;
  readonly limits?: Limit[];
  readonly interfaces: string[];
  readonly addresses: LocalAddress[];
  readonly tree: Tree;
}

/** The machine's /sys, /dev and /proc. What cannot be read counts as absent. */
export class Tree {
  private readonly roots: Record<string, string>;

  /** Uses the `dev` and `proc` beside `sysfs` if they exist, as in a container that mounts its host's under /host. */
  constructor(sysfs: string) {
    const beside = (name: string): string => [join(dirname(sysfs), name)].find(existsSync) ?? `/${name}`;
    this.roots = { sys: sysfs, dev: beside("dev"), proc: beside("proc") };
  }

  has(path: string): boolean {
    return existsSync(this.locate(path));
  }

  list(path: string): string[] {
    try {
      return readdirSync(this.locate(path));
    } catch {
      return [];
    }
  }

  read(path: string): string {
    try {
      return readFileSync(this.locate(path), "utf8");
    } catch {
      return "";
    }
  }

  /** Reads in a child process with a timeout, because the read blocks if the rshim daemon is stuck. */
  readDevice(path: string): string {
    const options = { encoding: "utf8", timeout: RSHIM_READ_MS, killSignal: "SIGKILL" } as const;
    return spawnSync("head", ["-c", "16384", this.locate(path)], options).stdout ?? "";
  }

  private locate(path: string): string {
    const [, root, ...rest] = path.split("/");
    return join(this.roots[root!]!, ...rest);
  }
}

/** Finds the settings file of the lab's machine that has this socket. */
function labConfig(socket: string | undefined): string | undefined {
  const machines = readLabFile()?.nodes.flatMap(({ host, dpus }) => [host, ...dpus]);
  return (socket ? machines?.find((machine) => machine.socket === socket) : machines?.[0])?.config;
}

export async function gatherFacts(options: { config?: string; socket?: string }): Promise<Facts> {
  const named = options.socket ?? (process.env.OFFRAMP_SOCKET || undefined);
  const file = options.config ?? labConfig(named);
  // In a lab, the OFFRAMP_ variables are meant for programs. The lab's agents do not get them.
  const sources = { config: file, env: file && process.env.OFFRAMP_LAB ? withoutSettings(process.env) : process.env };
  let report = checkConfig(sources);
  const socket = options.socket ?? report.config?.socket ?? named ?? DEFAULT_SOCKET;
  const [status, limits] = await Promise.allSettled([inspect(socket), listLimits(socket)]);
  const { agent, pairings = [], inspection } = status.status === "fulfilled" ? status.value : {};

  const detected = report.detection?.role === "dpu" ? "dpu" : "host";
  const side = agent ? (nameOf(Side, agent.side) as Facts["side"]) : detected;
  // The systemd units set the side with a flag, so it may differ from the detected side.
  if (agent && (side !== detected || !report.detection)) report = checkConfig({ ...sources, role: side });
  const { config, findings, detection } = report;
  return {
    side,
    config,
    findings,
    cards: detection?.cards,
    agent,
    agentError: status.status === "rejected" ? messageOf(status.reason) : undefined,
    pairings,
    inspection,
    limits: limits.status === "fulfilled" ? limits.value.limits : undefined,
    interfaces: interfaceNames(),
    addresses: localAddresses(),
    tree: new Tree(config?.sysfs ?? "/sys"),
  };
}
