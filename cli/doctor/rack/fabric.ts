// Chooses which pairs of engines to probe with real traffic, and works out from the results which are at fault.
//
// First each engine probes the next, in a ring. A failed probe does not show which end is at fault, so each end is then
// tested with a third engine. A last round settles the remaining cases. That makes at most four probes per engine.
import { ONLY_SMALL_PASS } from "../../../core/links/ping.js";
import { failure, on, sh, sideName, type Fault } from "./fault.js";
import { ETHERNET_MTU, setMtu } from "./mtu.js";
import { isLossy, lossFault, pathsOf, reset, type Hop } from "./ports.js";
import { fabricIpOf, holderOf, type Card, type Machine } from "./readings.js";

/** What runs a node's collectives: a DPU, or a host with no card. */
export interface Engine {
  readonly machine: Machine;
  readonly card?: Card;
}

export interface Probe {
  readonly from: Engine;
  readonly to: Engine;
  /** Unset if it passed. */
  readonly error?: string;
}

const ringOf = (engines: readonly Engine[]): Probe[] =>
  engines.length < 2 ? [] : engines.map((from, index) => ({ from, to: engines[(index + 1) % engines.length]! }));

/** The second round, from the results of `ringOf`. */
function crossChecks(ring: readonly Probe[]): Probe[] {
  const passed = (index: number): boolean => ring.at(index % ring.length)!.error === undefined;
  const clean = ring.filter((_, index) => passed(index) && passed(index - 1)).map(({ from }) => from);
  const reached = ring.filter((_, index) => passed(index) || passed(index - 1)).map(({ from }) => from);
  return ring.flatMap(({ from, to, error }, index) => {
    if (error === undefined) return [];
    // The choice rotates, so that no engine gets many probes.
    const rotated = (pool: Engine[]): Engine[] => [0, 1, 2].flatMap((step) => pool[(index + step) % pool.length] ?? []);
    const next = ring[(index + 1) % ring.length]!.to;
    const third = [...rotated(clean), ...rotated(reached), next].find((each) => each !== from && each !== to);
    return third
      ? [
          { from, to: third },
          { from: third, to },
        ]
      : [];
  });
}

/** For an engine that has passed in one direction only, or has been tried only with others that passed in none. */
function lastChecks(probes: readonly Probe[]): Probe[] {
  const passed = probes.filter(({ error }) => error === undefined);
  const sentTo = new Map(passed.map(({ from, to }) => [from, to]));
  const heardFrom = new Map(passed.map(({ from, to }) => [to, from]));
  const hasPassed = (engine: Engine): boolean => sentTo.has(engine) || heardFrom.has(engine);
  const tried = new Set(probes.flatMap(({ from, to }) => (hasPassed(from) ? [to] : hasPassed(to) ? [from] : [])));
  return [...new Set(probes.map(({ from }) => from))].flatMap((engine, index) => {
    const [target, source] = [sentTo.get(engine), heardFrom.get(engine)];
    if (target) return source ? [] : { from: target, to: engine };
    if (source) return { from: engine, to: source };
    return tried.has(engine) || passed.length === 0 ? [] : { from: engine, to: passed[index % passed.length]!.to };
  });
}

/** `send` runs one round, and returns its probes with their errors. */
export async function testFabric(
  engines: readonly Engine[],
  send: (round: Probe[]) => Promise<Probe[]>,
): Promise<Probe[]> {
  const ring = await send(ringOf(engines));
  const probes = [...ring, ...(await send(crossChecks(ring)))];
  return [...probes, ...(await send(lastChecks(probes)))];
}

function pathOf({ machine, card }: Engine): Hop[] {
  const port = holderOf(machine, fabricIpOf(machine));
  return card ? pathsOf(card).fabric : port ? [{ machine, port }] : [];
}

const lossyHop = (engine: Engine): Hop | undefined => pathOf(engine).find(isLossy);

/** `alone` means that few other engines could be at fault, so that resetting this port is worth trying. */
function faultOf(engine: Engine, failed: readonly Probe[], whom: string, alone: boolean): Fault {
  const { machine, card } = engine;
  const path = pathOf(engine);
  const other = failed[0]!.from === engine ? failed[0]!.to : failed[0]!.from;
  const any = (words: string): boolean => failed.some(({ error }) => error!.includes(words));
  const cut = `no traffic passes between ${sideName(machine)} and ${whom}`;

  const lossy = lossyHop(engine);
  if (lossy) return lossFault("fabric", cut, lossy);
  const mtu = path[0]?.port.mtu ?? ETHERNET_MTU;
  const ip = fabricIpOf(other.machine);
  const ping = (bytes: number) => on(machine, sh`ping -c 3 -M do -s ${bytes - (ip.includes(":") ? 48 : 28)} ${ip}`);
  if (any(ONLY_SMALL_PASS)) {
    const summary = `small packets pass between ${sideName(machine)} and ${whom}, and large ones do not: a switch's MTU is under ${mtu}`;
    const ends = card ? pathsOf(card).ends : path;
    const lower = mtu > ETHERNET_MTU ? ends.map((hop) => setMtu(hop, ETHERNET_MTU)) : [ping(mtu)];
    return failure("mtu", machine, summary, lower, `the lasting cure is an MTU of ${mtu} or more on the switch's port`);
  }
  if (any("no data connection") && !any("cannot reach the agent")) {
    const summary = `${sideName(machine)} and ${whom} hear each other, but make no data connection`;
    const advice = "let network.data_port through its firewall, and give network.link one value everywhere";
    return failure("fabric", machine, summary, [on(machine, `journalctl -n 20 -u offramp-${machine.side}`)], advice);
  }
  const advice = `${alone ? "if that does not cure it, " : ""}check the cable, the switch's port and its VLAN, routes and the firewall`;
  const uplink = alone && card && path.length > 1 ? path.at(-1) : undefined;
  return failure(
    "fabric",
    machine,
    `${cut}, though its ports are up`,
    [uplink ? reset(uplink) : ping(ETHERNET_MTU / 2)],
    advice,
  );
}

export function probeFaults(probes: readonly Probe[]): Fault[] {
  const failed = probes.filter(({ error }) => error !== undefined);
  const passed = probes.filter(({ error }) => error === undefined);
  const [senders, receivers] = [new Set(passed.map(({ from }) => from)), new Set(passed.map(({ to }) => to))];
  const hasPassed = (engine: Engine): boolean => senders.has(engine) || receivers.has(engine);
  const failuresOf = new Map<Engine, Probe[]>();
  for (const probe of failed) {
    for (const end of [probe.from, probe.to]) failuresOf.set(end, [...(failuresOf.get(end) ?? []), probe]);
  }

  const isToBlame = (engine: Engine, own: Probe[]): boolean => {
    const sources = new Set(own.filter(({ from }) => from !== engine && senders.has(from)).map(({ from }) => from));
    const targets = new Set(own.filter(({ to }) => to !== engine && receivers.has(to)).map(({ to }) => to));
    if (!hasPassed(engine)) return own.some(({ from, to }) => hasPassed(from) || hasPassed(to)) || !!lossyHop(engine);
    // A firewall may stop one direction only.
    return (!receivers.has(engine) && sources.size > 1) || (!senders.has(engine) && targets.size > 1);
  };
  const blamed = new Map([...failuresOf].filter(([engine, own]) => isToBlame(engine, own)));
  const faults = [...blamed].map(([engine, own]) => faultOf(engine, own, "other nodes", true));

  // The remaining failures lie in the path between two engines, or involve too few engines to tell.
  const unexplained = failed.filter(({ from, to }) => !blamed.has(from) && !blamed.has(to));
  const ends = new Set(unexplained.flatMap(({ from, to }) => [from, to]));
  const whom =
    passed.length > 0
      ? "some other nodes"
      : ends.size === 2
        ? "the other node (either may be at fault)"
        : "any other node";
  return [
    ...faults,
    ...[...ends].map((engine) =>
      faultOf(engine, failuresOf.get(engine)!, whom, passed.length === 0 && ends.size === 2),
    ),
  ];
}
