// Hostfiles: MPICH's "host[:count] [user=U] [binding=B]" and Open MPI's "[user@]host [slots=N] [max_slots=M]".
import { quoted } from "../../core/platform/text.js";
import { messageOf } from "../../common/errors.js";
import { MAX_HOSTS, badHosts, expandHostList, isIPv6Host, tooManyHosts } from "./host-list.js";

export interface Host {
  /** A name or an address, ready for `parseAddress`. Only in a host list can it end in :PORT. */
  name: string;
  /** Unset where the text leaves it to the launcher. */
  slots?: number;
}

const SLOTS_KEYS = ["slots", "count", "cpu"];
/** What only a launcher needs. Open MPI's `port` is ssh's. */
const IGNORED_KEYS = ["max_slots", "user", "username", "user_name", "binding", "ifhn", "port"];
const MAX_LINE_LENGTH = 4096;

/** One entry for each mention of a host. `text` has been through `decodeText`; `source` names it in errors. */
export function parseHostfile(text: string, source: string): Host[] {
  const hosts: Host[] = [];
  for (const [index, line] of text.split("\n").entries()) {
    try {
      for (const host of parseLine(line.split("#", 1)[0]!.trim())) hosts.push(host);
      if (hosts.length > MAX_HOSTS) throw tooManyHosts();
    } catch (error) {
      throw badHosts(`${source}:${index + 1}: ${messageOf(error)}`);
    }
  }
  return hosts;
}

function parseLine(line: string): Host[] {
  if (line === "") return [];
  if (line.length > MAX_LINE_LENGTH)
    throw badHosts(`the line is over ${MAX_LINE_LENGTH} characters; write one host a line`);
  const [first = "", ...options] = line.replace(/\s+/g, " ").replace(/ ?= ?/g, "=").split(" ");
  const field = first.replace(/^[\w.-]+@/, "");
  const [, list = field, count] = isIPv6Host(field) ? [] : (/^(.+):([^:]*)$/.exec(field) ?? []);
  let slots = count === undefined ? undefined : parseCount(count, first);
  for (const option of options) {
    const [, name = "", value = ""] = /^([^=]+)=(.+)$/.exec(option) ?? [];
    const key = name.toLowerCase().replace("-", "_");
    if (IGNORED_KEYS.includes(key)) continue;
    if (!SLOTS_KEYS.includes(key)) {
      throw badHosts(`${quoted(option)} is unexpected; write one host a line, as HOST, HOST:COUNT or HOST slots=COUNT`);
    }
    if (slots !== undefined) throw badHosts(`${quoted(option)} is a second count; in a hostfile, HOST:N is one too`);
    slots = parseCount(value, option);
  }
  if (list.includes(":") && !isIPv6Host(list)) {
    throw badHosts(`${quoted(first)} is not HOST or HOST:COUNT; a port can be given only in a host list`);
  }
  return expandHostList(list).map((name) => (slots === undefined ? { name } : { name, slots }));
}

function parseCount(digits: string, word: string): number {
  if (/^\d{1,9}$/.test(digits)) return Number(digits);
  throw badHosts(`${quoted(word)} needs a whole number of slots, as in n1:4 or n1 slots=4`);
}
