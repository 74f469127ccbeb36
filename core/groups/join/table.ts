// Makes a new group's table.
import { OfframpError } from "../../../common/errors.js";
import type { Agent, RankLocation, Table, Tuning } from "../../../common/agents/internal.js";
import { describeAgent } from "../../engine/peers.js";
import { Numbering } from "../../engine/table.js";
import { negotiate } from "../protocol.js";

/** The home agent and engine of some ranks, and the tuning that their agent proposes. */
export interface RankAgents {
  readonly home: Agent;
  readonly engine: Agent;
  readonly tuning: Tuning;
}

/** `rankAgents` is indexed by rank. Ranks in the same place should share one RankAgents object, for speed. */
export function makeTable(id: string, rankAgents: readonly RankAgents[]): Table {
  const distinct = [...new Set(rankAgents)];
  checkReach(distinct.map(({ engine }) => engine));
  checkReach(distinct.map(({ home }) => home));
  const [agents, locations] = [new Numbering<string, Agent>(), new Numbering<string, RankLocation>()];
  const indexOf = (agent: Agent): number => agents.numberOf(agent.bootId, () => ({ ...agent, interfaces: "" }));
  const locationOf = (agentsOfRank: RankAgents): number => {
    const [home, engine] = [indexOf(agentsOfRank.home), indexOf(agentsOfRank.engine)];
    return locations.numberOf(`${home} ${engine}`, () => ({ home, engine }));
  };
  const indexes = new Map(distinct.map((agentsOfRank) => [agentsOfRank, locationOf(agentsOfRank)]));
  const least = (key: keyof Tuning): number => Math.min(...distinct.map(({ tuning }) => tuning[key]));
  return {
    id,
    agents: agents.values,
    locations: locations.values,
    locationIndexes: rankAgents.map((agentsOfRank) => indexes.get(agentsOfRank)!),
    tuning: { chunkBytes: least("chunkBytes"), window: least("window"), eagerBytes: least("eagerBytes") },
    derived: false,
    protocol: negotiate(agents.values),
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
