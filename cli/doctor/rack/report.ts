// Merges equal faults, and turns their remedies into lines to paste on the machine where doctor ran.
import { printable } from "../../../core/platform/text.js";
import { parseAddress } from "../../../common/grpc/grpc.js";
import { braceHostList, compressHostList } from "../../hosts/compress.js";
import { isIPv6Host } from "../../hosts/host-list.js";
import { SEVERITY } from "../check.js";
import { quote } from "../../shell.js";
import type { Fault, Remedy } from "./fault.js";

/** The most lines shown for one finding. The JSON has them all. */
const MAX_LINES = 8;
/** The user of a card's stock image. */
const DPU_USER = "ubuntu";

export interface Finding extends Omit<Fault, "node"> {
  /** A Slurm host list. */
  readonly nodes: string;
}

/** Where doctor runs. */
export interface Here {
  /** The names by which the list calls this machine. */
  readonly names: ReadonlySet<string>;
  readonly root: boolean;
}

function groupBy<Item>(items: readonly Item[], keyOf: (item: Item) => unknown[]): Item[][] {
  const groups = new Map<string, Item[]>();
  for (const item of items) {
    const key = JSON.stringify(keyOf(item));
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return [...groups.values()];
}

/** Merges equal faults of different nodes, and puts failures first. */
export function mergeFaults(faults: readonly Fault[]): Finding[] {
  const findings = groupBy(faults, ({ id, state, summary }) => [id, state, summary]).map((equal) => {
    const { id, state, summary, advice } = equal[0]!;
    // Two cards of a host may call for one command.
    const remedies = groupBy(
      equal.flatMap(({ remedies }) => remedies),
      (remedy) => [remedy],
    ).map(([first]) => first!);
    return { id, state, nodes: compressHostList(equal.map(({ node }) => node)), summary, remedies, advice };
  });
  return findings.sort((a, b) => SEVERITY[b.state] - SEVERITY[a.state]);
}

const sshName = (node: string): string => parseAddress(node, "a host").host;
const isSimple = (command: string): boolean => command.split(" ").every((word) => quote(word) === word);

function withSudo(command: string): string {
  const parts = command.split(" && ");
  return parts.every(isSimple) ? parts.map((part) => `sudo ${part}`).join(" && ") : `sudo sh -c ${quote(command)}`;
}

/** ssh joins its words, and a shell at the far end reads them. */
const forSsh = (command: string): string => (isSimple(command) ? command : quote(command));

/** `node` is a word for the shell, and is unset for this machine. */
function lineFor(remedy: Remedy, node: string | undefined, root: boolean): string {
  const { side, command, address, input } = remedy;
  const ipv6 = isIPv6Host(remedy.node.replace(/\]:\d+$/, "]"));
  const stdin = input ? ` < ${quote(input)}` : "";
  const asRoot = root && !address && side === "host" ? command : withSudo(command);
  if (address) {
    // Every card has the same address but its own host key, hence the alias.
    const jump = node ? `-J ${ipv6 ? `"[${node}]"` : node} -o HostKeyAlias=${node}-${quote(address)} ` : "";
    return `ssh ${jump}${DPU_USER}@${quote(address)} ${forSsh(asRoot)}${stdin}`;
  }
  if (node) return `ssh ${side === "dpu" ? `${DPU_USER}@` : ""}${node} ${forSsh(asRoot)}${stdin}`;
  return root ? (input ? `sh -c ${quote(command)}${stdin}` : command) : asRoot + stdin;
}

/** A command that several nodes need is one loop. */
export function pasteable(remedies: readonly Remedy[], { names, root }: Here): string[] {
  return groupBy(remedies, ({ node, ...rest }) => [rest, names.has(node)]).map((alike) => {
    const [first] = alike as [Remedy];
    if (names.has(first.node)) return lineFor(first, undefined, root);
    const nodes = alike.map(({ node }) => sshName(node));
    if (nodes.length === 1) return lineFor(first, quote(nodes[0]!), root);
    return `for n in ${braceHostList(nodes)}; do ${lineFor(first, "$n", root)}; done`;
  });
}

export function formatFindings(findings: readonly Finding[], here: Here): string[] {
  return findings.flatMap(({ id, state, nodes, summary, remedies, advice }) => {
    const lines = pasteable(remedies, here);
    const more = lines.length > MAX_LINES ? [`# and ${lines.length - MAX_LINES} more, which --json has`] : [];
    const below = [...lines.slice(0, MAX_LINES), ...more, ...(advice ? [`# ${advice}`] : [])];
    const label = SEVERITY[state] > 0 ? state.toUpperCase() : state;
    return [`${label}  ${id}  ${nodes}: ${summary}`, ...below.map((line) => `    ${line}`)].map(printable);
  });
}
