import { printable } from "../../core/platform/text.js";
import { messageOf } from "../../proto/errors.js";
import { toJson } from "../../proto/json.js";
import { getStatus, listGroups, localSockets } from "../agent-status.js";
import { formatAgents } from "./agents.js";
import { formatGroups, mergeGroups } from "./groups.js";

/** Shows what the agents that answer say, and fails if one does not. */
export async function showStatus(options: { socket?: string; groups?: boolean; json?: boolean }): Promise<void> {
  // A host reports its DPUs too, but programs on a DPU are known only there.
  const sockets = localSockets(options.socket, { dpus: options.groups ?? false });
  const errors: string[] = [];
  async function askAll<Answer>(ask: (socket: string) => Promise<Answer>): Promise<Answer[]> {
    const outcomes = await Promise.allSettled(sockets.map(ask));
    for (const outcome of outcomes) if (outcome.status === "rejected") errors.push(messageOf(outcome.reason));
    return outcomes.flatMap((outcome) => (outcome.status === "fulfilled" ? [outcome.value] : []));
  }

  let text: string;
  if (options.groups) {
    const groups = mergeGroups((await askAll(listGroups)).flatMap((answer) => answer.groups));
    text = options.json ? toJson({ groups, errors }) : formatGroups(groups) || (errors.length > 0 ? "" : "No groups.");
  } else {
    const agents = await askAll(getStatus);
    text = options.json ? toJson({ agents, errors }) : formatAgents(agents);
  }
  if (text) console.log(text);
  for (const error of errors) console.error(`offramp: ${printable(error)}. Is it running? Name another with --socket.`);
  if (errors.length > 0) process.exitCode = 1;
}
