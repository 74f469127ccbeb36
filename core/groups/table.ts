// A group's table: made by the rendezvous, and read by its members.
import { randomBytes } from "node:crypto";
import { Side, type Member } from "../../proto/api.js";
import { OfframpError } from "../../proto/errors.js";
import type { Agent, Enlistment, Table, Tuning } from "../../proto/internal.js";
import { describeAgent } from "../engine/peers.js";
import { negotiate } from "./protocol.js";

/** `enlistments` are in rank order. */
export function makeTable(enlistments: readonly Enlistment[]): Table {
  checkReach(enlistments.map(({ engine }) => engine!));
  checkReach(enlistments.map(({ home }) => home!));
  const agents: Agent[] = [];
  const indexes = new Map<string, number>();
  const indexOf = (agent: Agent): number => {
    if (!indexes.has(agent.bootId)) indexes.set(agent.bootId, agents.push({ ...agent, interfaces: "" }) - 1);
    return indexes.get(agent.bootId)!;
  };
  const seats = enlistments.map(({ home, engine }) => ({ home: indexOf(home!), engine: indexOf(engine!) }));
  const least = (key: keyof Tuning): number => Math.min(...enlistments.map(({ tuning }) => tuning![key]));
  const tuning = { chunkBytes: least("chunkBytes"), window: least("window"), eagerBytes: least("eagerBytes") };
  return {
    id: randomBytes(8).toString("hex"),
    agents,
    seats,
    tuning,
    derived: enlistments[0]!.parent !== undefined,
    protocol: negotiate(agents),
  };
}

/** These agents will dial each other, which a loopback address allows only within one machine. */
function checkReach(agents: readonly Agent[]): void {
  const onLoopback = agents.find(({ interfaces }) => interfaces !== "");
  if (!onLoopback || agents.every(({ network }) => network === onLoopback.network)) return;
  throw new OfframpError(
    "INVALID_ARGUMENT",
    `${describeAgent(onLoopback)} would advertise the loopback address ${onLoopback.address} to another machine; ` +
      `set network.fabric there to one of its interfaces: ${onLoopback.interfaces}`,
  );
}

export function membersOf({ agents, seats }: Table): Member[] {
  const rows = seats.map(({ home, engine }, rank) => {
    const executedOn = agents[engine]!.side;
    const { node, side } = agents[home]!;
    // A host rank that runs on its own agent belongs to no card in particular.
    return { rank, node, side, executedOn, card: executedOn === Side.DPU ? engine : undefined };
  });
  const byNode = new Map<string, typeof rows>();
  for (const row of rows) if (!byNode.get(row.node)?.push(row)) byNode.set(row.node, [row]);
  return rows.map(({ node, side, executedOn, card }) => {
    const across = byNode.get(node)!.filter((other) => other.side !== side);
    const partners = across.filter((other) => card === undefined || other.card === undefined || other.card === card);
    return { node, side, executedOn, partners: partners.map(({ rank }) => rank) };
  });
}
