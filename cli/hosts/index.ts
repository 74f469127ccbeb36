// The hosts that a command is to act on.
import { readText } from "../../core/platform/text.js";
import { messageOf } from "../../common/errors.js";
import { badHosts, expandHostList } from "./host-list.js";
import { parseHostfile, type Host } from "./hostfile.js";

export type { Host };

/**
 * Each host once, in the order of first mention, from a Slurm host list, a hostfile or both. A host that is repeated
 * has the slots of all its mentions, a bare one counting as one. Empty only if neither source is given.
 */
export function readHosts({ hosts, hostfile }: { hosts?: string; hostfile?: string }): Host[] {
  const mentions = [
    ...(hosts === undefined ? [] : fromList(hosts)),
    ...(hostfile === undefined ? [] : fromFile(hostfile)),
  ];
  const byName = new Map<string, Host>();
  for (const host of mentions) {
    const earlier = byName.get(host.name.toLowerCase());
    if (earlier) earlier.slots = (earlier.slots ?? 1) + (host.slots ?? 1);
    else byName.set(host.name.toLowerCase(), host);
  }
  return [...byName.values()];
}

function fromList(list: string): Host[] {
  let names: string[];
  try {
    names = expandHostList(list);
  } catch (error) {
    throw badHosts(`--hosts: ${messageOf(error)}`);
  }
  if (names.length === 0) throw badHosts("--hosts names no host; write a list such as n[01-04],login");
  return names.map((name) => ({ name }));
}

function fromFile(file: string): Host[] {
  let text: string;
  try {
    text = readText(file);
  } catch (error) {
    throw badHosts(`cannot read the hostfile ${file}: ${messageOf(error)}`);
  }
  const hosts = parseHostfile(text, file);
  if (hosts.length === 0) throw badHosts(`${file} names no host; write one host a line`);
  return hosts;
}
