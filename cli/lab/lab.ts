// A cluster on one machine: real agents, in processes of their own, that read made-up PCI trees.
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { stringify } from "smol-toml";
import { removeAbandonedFiles } from "../../core/memory/shared-file.js";
import { type ConfigFile, withoutSettings } from "../../core/platform/config/config.js";
import { Side } from "../../common/api.js";
import { OfframpError } from "../../common/errors.js";
import { type Authority, createAuthority, writeCredentials } from "../certs/authority.js";
import { CLI, LabAgent, type Supervisor } from "./agent.js";
import { onCores, splitCores } from "./cores.js";
import { createFolder, markOf } from "./folder.js";
import { type LabFile, labVariables, writeLabFile } from "./lab-file.js";
import { loopbackNetwork } from "./loopback.js";
import { namespaceNetwork } from "./netns.js";
import type { Network, AgentNetwork } from "./network.js";
import { untilPaired } from "./pairing.js";
import { writeDpuTree, writeHostTree } from "./pci-tree.js";
import { credentialPaths } from "../certs/paths.js";

const MAX_AGENTS = 64;
const MAX_DPUS_PER_NODE = 8;
const PAIRING_TIMEOUT_MS = 60_000;
/** The pool is deleted with the lab, so any file system will do. */
const POOL = { limit_bytes: "128 MiB", region_bytes: "64 MiB", filesystem: "any" };

export interface LabOptions {
  /** Default: 2, or the length of `dpusPerNode`. */
  nodes?: number;
  /** For all nodes or for each; 0 is a node with no card. Default: 1. */
  dpusPerNode?: number | readonly number[];
  /** Default: "dma". */
  link?: "dma" | "tcp";
  netns?: boolean;
  pin?: boolean;
  /** Overrides, key by key: for all agents, or for each by its name ("host0", "dpu0", "dpu0-1"). */
  config?: ConfigFile | ((name: string) => ConfigFile | undefined);
  /** Gives up on starting. */
  signal?: AbortSignal;
  /** Told when an agent dies. */
  report?: (message: string) => void;
}

export interface LabNode {
  readonly name: string;
  readonly host: LabAgent;
  /** The first of `dpus`. */
  readonly dpu?: LabAgent;
  readonly dpus: LabAgent[];
}

/** What the lab file says, kept up to date, and the means to control the lab. */
export interface Lab extends LabFile {
  readonly nodes: LabNode[];
  /** The whole environment of a program on node 0's host. */
  readonly env: NodeJS.ProcessEnv;
  readonly authority: Authority;
  /** Resolves once every DPU is paired. */
  paired(options?: { timeoutMs?: number; signal?: AbortSignal }): Promise<void>;
  /** Leaves no process, file or namespace. May be called again. */
  stop(): Promise<void>;
}

/** The number of DPUs of each node. */
function countCards({ dpusPerNode = 1, nodes }: LabOptions): readonly number[] {
  const refuse = (message: string): never => {
    throw new OfframpError("INVALID_ARGUMENT", message);
  };
  const within = (value: number, min: number, max: number): boolean =>
    Number.isInteger(value) && value >= min && value <= max;
  nodes ??= typeof dpusPerNode === "number" ? 2 : dpusPerNode.length;
  if (!within(nodes, 1, MAX_AGENTS)) refuse(`a lab has 1 to ${MAX_AGENTS} nodes, not ${nodes}`);
  const cards = typeof dpusPerNode === "number" ? Array<number>(nodes).fill(dpusPerNode) : dpusPerNode;
  if (cards.length !== nodes) refuse(`${cards.length} counts of DPUs were given for ${nodes} nodes`);
  for (const count of cards) {
    if (!within(count, 0, MAX_DPUS_PER_NODE)) refuse(`a node has 0 to ${MAX_DPUS_PER_NODE} DPUs, not ${count}`);
  }
  const agents = cards.reduce((sum, count) => sum + count, nodes);
  if (agents > MAX_AGENTS) refuse(`a lab has at most ${MAX_AGENTS} hosts and DPUs in all, not ${agents}`);
  return cards;
}

/** Later layers win, key by key within a section. */
function merge(...layers: (ConfigFile | undefined)[]): Record<string, unknown> {
  const merged: Record<string, unknown> = {};
  for (const [key, value] of layers.flatMap((layer) => Object.entries(layer ?? {}))) {
    if (value !== undefined) merged[key] = typeof value === "object" ? { ...(merged[key] as object), ...value } : value;
  }
  return merged;
}

function userName(): string {
  try {
    return userInfo().username;
  } catch {
    // A container may run under a uid that has no name.
    return String(process.getuid!());
  }
}

/** Writes each agent's PCI tree, certificate and config into a folder of its own. */
async function installNodes(
  { folder, link, authority }: Pick<Lab, "folder" | "link" | "authority">,
  network: Network,
  options: LabOptions,
  supervisor: Supervisor,
): Promise<LabNode[]> {
  const cores = options.pin ? splitCores() : undefined;

  async function install(name: string, node: string, agentNetwork: AgentNetwork, cards?: number): Promise<LabAgent> {
    const side = cards === undefined ? Side.DPU : Side.HOST;
    const home = join(folder, name);
    const [sysfs, state, socket] = [join(home, "sys"), join(home, "state"), join(home, "agent.sock")];
    const [config, log, tls] = [join(home, "offramp.toml"), join(home, "agent.log"), credentialPaths(home, "agent")];
    mkdirSync(state, { recursive: true });
    if (cards === undefined) writeDpuTree(sysfs);
    else writeHostTree(sysfs, cards);
    writeCredentials(await authority.issue({ kind: "agent", side, node }), tls);
    const settings = merge(
      { name, socket, state_dir: state, sysfs, tls, pairing: { link }, jobs: { launcher: "direct" } },
      { network: { link: "tcp" }, silence_seconds: process.env.OFFRAMP_LAB_SILENCE_SECONDS || undefined },
      side === Side.DPU ? { pool: POOL } : undefined,
      agentNetwork.config,
      typeof options.config === "function" ? options.config(name) : options.config,
    );
    writeFileSync(config, `${stringify(settings)}\n`);
    const enter = [...agentNetwork.enter, ...(cores ? onCores(side === Side.HOST ? cores.host : cores.dpu) : [])];
    return new LabAgent({ name, socket, address: agentNetwork.address, config, log, enter }, supervisor);
  }

  const nodes: LabNode[] = [];
  for (const [index, nodeNetwork] of network.nodes.entries()) {
    const name = `node${index}`;
    const host = await install(`host${index}`, name, nodeNetwork.host, nodeNetwork.dpus.length);
    const dpus: LabAgent[] = [];
    for (const [card, agentNetwork] of nodeNetwork.dpus.entries()) {
      dpus.push(await install(card === 0 ? `dpu${index}` : `dpu${index}-${card}`, name, agentNetwork));
    }
    nodes.push({ name, host, dpu: dpus[0], dpus });
  }
  return nodes;
}

/** Resolves once every agent serves. Call `paired` to wait for pairing too. The caller must `stop` the lab. */
export async function startLab(options: LabOptions = {}): Promise<Lab> {
  const { link = "dma", signal, report = () => {} } = options;
  const cards = countCards(options);
  const home = await createFolder();
  const folder = home.path;
  let network: Network | undefined;
  let agents: LabAgent[] = [];
  let stopping: Promise<void> | undefined;
  const stopAgents = (): Promise<unknown> => Promise.all(agents.map((agent) => agent.stop()));
  const stop = (): Promise<void> =>
    (stopping ??= stopAgents()
      .then(() => network?.close())
      .then(removeAbandonedFiles)
      .finally(() => home.remove()));
  const abandon = (): void => void stopAgents();

  try {
    network = await (options.netns ? namespaceNetwork(cards, signal) : loopbackNetwork(cards));
    const authority = await createAuthority("Offramp lab");
    const tls = credentialPaths(folder, "user");
    writeCredentials(await authority.issue({ kind: "user", name: userName() }), tls);
    mkdirSync(join(folder, "bin"));
    symlinkSync(CLI, join(folder, "bin", "offramp"));

    const started = (): void => {
      if (agents.every((agent) => agent.pid !== 0)) writeLabFile(file);
    };
    // Agents trust only the lab's CA, and Node would parse a whole bundle of others at each start.
    const env = { ...withoutSettings(process.env), ...markOf(folder), NODE_EXTRA_CA_CERTS: undefined };
    const supervisor = { env, started, report };
    const nodes = await installNodes({ folder, link, authority }, network, options, supervisor);
    const first = nodes[0]!.host;
    const file = { pid: process.pid, folder, link, rendezvous: first.address, tls, nodes };

    signal?.throwIfAborted();
    signal?.addEventListener("abort", abandon);
    agents = nodes.flatMap(({ host, dpus }) => [host, ...dpus]);
    await Promise.all(agents.map((agent) => agent.start()));
    signal?.throwIfAborted();
    return {
      ...file,
      env: { ...process.env, ...labVariables(file, first) },
      authority,
      paired: ({ timeoutMs = PAIRING_TIMEOUT_MS, signal } = {}) => untilPaired(nodes, timeoutMs, signal),
      stop,
    };
  } catch (error) {
    await stop();
    throw signal?.aborted ? signal.reason : error;
  } finally {
    signal?.removeEventListener("abort", abandon);
  }
}
