// Checks of MTUs: along one card's ports, and between nodes.
import { failure, on, sh, sideName, warning, type Fault, type Remedy } from "./fault.js";
import { pathsOf, type Hop } from "./ports.js";
import { works, type Card } from "./readings.js";
import { isOob } from "../../../core/platform/network/interfaces.js";

export const ETHERNET_MTU = 1500;
export const DROPPED = "large packets are dropped";

const endsOf = (card: Card): Hop[] => pathsOf(card).ends.filter(({ port }) => !isOob(port.name));

export const setMtu = ({ machine, port }: Hop, mtu: number): Remedy =>
  on(machine, sh`ip link set dev ${port.name} mtu ${mtu}`);

/** The most common MTU. A tie goes to the value that a switch is most likely to carry. */
export function usualMtu(cards: readonly Card[]): number {
  const counts = new Map<number, number>();
  for (const { port } of cards.flatMap(endsOf)) counts.set(port.mtu, (counts.get(port.mtu) ?? 0) + 1);
  const rank = (mtu: number): number => (mtu === ETHERNET_MTU ? 0 : mtu);
  return [...counts].sort(([a, m], [b, n]) => n - m || rank(a) - rank(b))[0]?.[0] ?? 0;
}

export function mtuFault(card: Card, usual: number): Fault | undefined {
  const { fabric, toHost, ends: addressed } = pathsOf(card);
  const ends = endsOf(card);
  if (ends.length === 0) return undefined;
  const between = [...fabric, ...toHost].filter(({ port }) => !addressed.some((end) => end.port === port));
  const odd = ends.filter(({ port }) => port.mtu !== usual);
  const narrow = between.filter(({ port }) => port.mtu < usual);
  if (odd.length + narrow.length === 0) return undefined;
  const list = (hops: Hop[]): string =>
    hops.map(({ machine, port }) => `${port.mtu} on ${port.name} of ${sideName(machine)}`).join(" and ");
  const remedies = [...narrow, ...odd].map((hop) => setMtu(hop, usual));
  const advice = "make it last in that machine's network settings";

  // A port that only forwards drops oversized packets silently.
  const largest = (hop: Hop): number =>
    Math.min(...(toHost.includes(hop) ? ends : ends.slice(0, 1)).map(({ port }) => port.mtu));
  const dropping = between.filter((hop) => hop.port.mtu < largest(hop));
  if (dropping.length > 0) {
    const summary = `${DROPPED}: the MTU is ${list(ends.slice(0, 1))}, and only ${list(dropping)}`;
    return failure("mtu", card.dpu, summary, remedies, advice);
  }
  const right = ends.filter((end) => !odd.includes(end));
  const summary = `the MTU is ${list(odd.length > 0 ? odd : narrow)}, and ${right.length > 0 ? list(right) : `${usual} on other nodes`}`;
  // TCP settles on the smaller of two ends, so the link often works even so.
  const broken = !works(card.pairing) && /failed its test/.test(card.pairing?.reason ?? "");
  return (broken ? failure : warning)("mtu", card.dpu, summary, remedies, advice);
}
