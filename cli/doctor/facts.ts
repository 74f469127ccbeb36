// All that the checks look at. Gathering it changes nothing, and sends nothing but two calls to the local agent,
// which asks its DPUs.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { withoutSettings, type Config } from "../../core/platform/config/config.js";
import { interfaceNames, localAddresses, type LocalAddress } from "../../core/platform/network/interfaces.js";
import type { Card } from "../../core/platform/pci/detect.js";
import { Side, type AgentStatus, type Inspection, type Limit, type Pairing } from "../../common/api.js";
import { nameOf } from "../../common/calls/elements.js";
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
  /** Unset if the agent does not answer; `silence` then says why. */
  readonly agent?: AgentStatus;
  readonly silence?: string;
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

  /** `dev` and `proc` are those beside `sysfs`, as when a container has its host's under /host; else our own. */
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

  /** A daemon serves the device, and if that is stuck, so is whoever reads it. */
  readDevice(path: string): string {
    const options = { encoding: "utf8", timeout: RSHIM_READ_MS, killSignal: "SIGKILL" } as const;
    return spawnSync("head", ["-c", "16384", this.locate(path)], options).stdout ?? "";
  }

  private locate(path: string): string {
    const [, root, ...rest] = path.split("/");
    return join(this.roots[root!]!, ...rest);
  }
}

/** A lab's machine is known by its socket. */
function labConfig(socket: string | undefined): string | undefined {
  const machines = readLabFile()?.nodes.flatMap(({ host, dpus }) => [host, ...dpus]);
  return (socket ? machines?.find((machine) => machine.socket === socket) : machines?.[0])?.config;
}

export async function gatherFacts(options: { config?: string; socket?: string }): Promise<Facts> {
  const named = options.socket ?? (process.env.OFFRAMP_SOCKET || undefined);
  const file = options.config ?? labConfig(named);
  // A lab's variables are for its programs, and its agents never see them.
  const sources = { config: file, env: file && process.env.OFFRAMP_LAB ? withoutSettings(process.env) : process.env };
  let report = checkConfig(sources);
  const socket = options.socket ?? report.config?.socket ?? named ?? DEFAULT_SOCKET;
  const [status, limits] = await Promise.allSettled([inspect(socket), listLimits(socket)]);
  const { agent, pairings = [], inspection } = status.status === "fulfilled" ? status.value : {};

  const detected = report.detection?.role === "dpu" ? "dpu" : "host";
  const side = agent ? (nameOf(Side, agent.side) as Facts["side"]) : detected;
  // The units name the side with a flag.
  if (agent && (side !== detected || !report.detection)) report = checkConfig({ ...sources, role: side });
  const { config, findings, detection } = report;
  return {
    side,
    config,
    findings,
    cards: detection?.cards,
    agent,
    silence: status.status === "rejected" ? messageOf(status.reason) : undefined,
    pairings,
    inspection,
    limits: limits.status === "fulfilled" ? limits.value.limits : undefined,
    interfaces: interfaceNames(),
    addresses: localAddresses(),
    tree: new Tree(config?.sysfs ?? "/sys"),
  };
}
