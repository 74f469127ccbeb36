// Slurm's host lists, such as "n[01-04,7],login". An item may also be an IPv6 address, and may end in :PORT.
import { isIPv6 } from "node:net";
import { quoted } from "../../core/platform/text.js";
import { OfframpError } from "../../common/errors.js";

/** Slurm's limit for one range; here it holds for the whole list. */
export const MAX_HOSTS = 65_536;
/** DNS's limit. */
const MAX_NAME_LENGTH = 253;

/** Bare or in brackets, and with or without a %scope. */
export const isIPv6Host = (text: string): boolean => isIPv6(text.replace(/^\[(.*)\]$/, "$1").replace(/%[\w.-]+$/, ""));

export const badHosts = (message: string): OfframpError => new OfframpError("INVALID_ARGUMENT", message);
export const tooManyHosts = (): OfframpError => badHosts(`that makes over ${MAX_HOSTS} hosts; name fewer at a time`);

/** Order and repeats are kept. */
export function expandHostList(list: string): string[] {
  const names: string[] = [];
  for (const item of splitItems(list)) {
    const [, host = item, port] = isIPv6Host(item) ? [] : (/^(.+):(\d+)$/.exec(item) ?? []);
    if (port !== undefined && (Number(port) < 1 || Number(port) > 65535)) {
      throw badHosts(`${quoted(item)} has a port outside 1-65535`);
    }
    for (const name of isIPv6Host(host) ? [host.replace(/[[\]]/g, "")] : expand(host)) {
      if (names.length === MAX_HOSTS) throw tooManyHosts();
      names.push(port === undefined ? name : `${name.includes(":") ? `[${name}]` : name}:${Number(port)}`);
    }
  }
  return names;
}

/** Commas and white space separate items, except inside brackets. */
function splitItems(list: string): string[] {
  const items = [""];
  let open = false;
  for (const character of list) {
    if (character === "[" || character === "]") {
      if (open === (character === "[")) throw unbalanced(items.at(-1)! + character);
      open = !open;
    }
    if (!open && /[\s,]/.test(character)) items.push("");
    else items[items.length - 1] += character;
  }
  if (open) throw unbalanced(items.at(-1)!);
  return items.filter(Boolean);
}

const unbalanced = (item: string): OfframpError =>
  badHosts(`${quoted(item)} has a bracket without its partner, or inside another; write ranges as n[1-3,7]`);

function expand(item: string): string[] {
  // Text and ranges alternate, with text at both ends.
  const parts = item.split(/[[\]]/);
  const stray = /[^\w.-]/u.exec(parts.filter((_, index) => index % 2 === 0).join(""))?.[0];
  if (stray !== undefined || item.startsWith("-")) {
    const why = stray === undefined ? "starts with a hyphen" : `holds ${quoted(stray)}`;
    throw badHosts(`${quoted(item)} is not a host: it ${why}; use letters, digits, dots, hyphens and underscores`);
  }
  let names = [parts[0]!];
  for (let index = 1; names[0]!.length <= MAX_NAME_LENGTH; index += 2) {
    if (index === parts.length) return names;
    const tails = expandRanges(parts[index]!, item).map((number) => number + parts[index + 1]!);
    if (names.length * tails.length > MAX_HOSTS) throw tooManyHosts();
    // Slurm's order: the last bracket varies fastest, then the first, the second and so on.
    names =
      index === parts.length - 2
        ? names.flatMap((name) => tails.map((tail) => name + tail))
        : tails.flatMap((tail) => names.map((name) => name + tail));
  }
  throw badHosts(`${quoted(item)} is not a host: it is longer than ${MAX_NAME_LENGTH} characters`);
}

/** The lower bound's digits set the padding. */
function expandRanges(ranges: string, item: string): string[] {
  const numbers: string[] = [];
  for (const range of ranges.split(",")) {
    const [, low, high = low] = /^(\d{1,15})(?:\s*-\s*(\d{1,15}))?$/.exec(range.trim()) ?? [];
    if (low === undefined || Number(low) > Number(high)) {
      throw badHosts(`${quoted(item)} has the range ${quoted(range)}; write NUMBER or LOW-HIGH, as in n[1-3,7]`);
    }
    if (numbers.length + Number(high) - Number(low) >= MAX_HOSTS) throw tooManyHosts();
    for (let n = Number(low); n <= Number(high); n++) numbers.push(String(n).padStart(low.length, "0"));
  }
  return numbers;
}
