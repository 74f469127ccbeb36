import { OfframpError } from "../../common/errors.js";
import type { Agent } from "../../common/agents/internal.js";
import { describeAgent } from "../engine/peers.js";

const versionsOf = ({ oldestProtocol, protocol }: Agent): string =>
  oldestProtocol === protocol ? `protocol ${protocol}` : `protocols ${oldestProtocol} to ${protocol}`;

/** The newest version of the agents' protocol that all of them speak. */
export function negotiate(agents: readonly Agent[]): number {
  const behind = agents.reduce((least, agent) => (agent.protocol < least.protocol ? agent : least));
  const ahead = agents.find(({ oldestProtocol }) => oldestProtocol > behind.protocol);
  if (!ahead) return behind.protocol;
  const speaks = (agent: Agent): string => `${describeAgent(agent)} speaks ${versionsOf(agent)}`;
  throw new OfframpError("FAILED_PRECONDITION", `${speaks(ahead)}, and ${speaks(behind)}; upgrade the second`);
}
