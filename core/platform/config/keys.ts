// The names of the settings and of their environment variables, and suggestions for misspelt names.
import { distance } from "fastest-levenshtein";
import { VALUE_SCHEMAS } from "./schema.js";

const PREFIX = "OFFRAMP_";

export const KEYS: readonly string[] = [...VALUE_SCHEMAS.keys()];
export const SECTIONS: ReadonlySet<string> = new Set(KEYS.flatMap((key) => key.split(".").slice(0, -1)));

/** OFFRAMP_SOCKET tells clients which agent to call, so it must not also move an agent started from their shell. */
export const variableOf = (key: string): string =>
  PREFIX + (key === "socket" ? "agent_socket" : key).replace(".", "_").toUpperCase();

export const keyOfVariable = (name: string): string | undefined => KEYS.find((key) => variableOf(key) === name);

export const nearestVariable = (name: string): string =>
  nearest(KEYS.map(variableOf), (known) => distance(name.toUpperCase(), known));

/** Whether a variable is meant for an agent, even if misspelt. Clients have variables with the same prefix. */
export function isAgentVariable(name: string): boolean {
  const upper = name.toUpperCase();
  if (!upper.startsWith(PREFIX)) return false;
  const inSection = [...SECTIONS, "agent"].some((section) => upper.startsWith(`${PREFIX}${section.toUpperCase()}_`));
  return inSection || distance(upper, nearestVariable(name)) <= 1;
}

/** The key that the user probably meant. It allows for typos, the wrong case, the wrong section, and a missing unit. */
export function nearestKey(typed: string): string {
  const given = typed.slice(0, 100).toLowerCase().replaceAll("-", "_");
  const last = (key: string): string => key.slice(key.lastIndexOf(".") + 1);
  return nearest(KEYS, (key) => {
    const [ours, theirs] = [last(key), last(given)];
    const overlap = theirs.length > 2 && (ours.startsWith(theirs) || theirs.startsWith(ours));
    const whole = distance(given, key);
    // The whole name also breaks ties, as between network.listen and metrics.listen.
    return Math.min(whole, distance(theirs, ours) + 0.5, overlap ? 1.5 : Infinity) + whole / 1000;
  });
}

const nearest = (names: readonly string[], cost: (name: string) => number): string =>
  names.map((name) => ({ name, cost: cost(name) })).sort((a, b) => a.cost - b.cost)[0]!.name;
