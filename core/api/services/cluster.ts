// The Cluster service, through which agents form groups and admit each other's links.
import { OfframpError } from "../../../common/errors.js";
import type { Agent, ClusterServer } from "../../../common/agents/internal.js";
import type { Groups } from "../../groups/groups.js";
import { negotiate } from "../../groups/protocol.js";
import type { Fabric } from "../../links/fabric.js";
import type { AgentIdentity } from "../../platform/tls/tls.js";
import { denied, type Callers } from "../server/callers.js";
import { duplex, unary } from "../server/handlers.js";

interface Parts {
  readonly self: () => Agent;
  readonly dataPort: number;
  readonly silenceSeconds: number;
  readonly callers: Callers;
  readonly fabric: Fabric;
  readonly groups: Groups;
}

/** Checks that an agent's description of itself matches its certificate. */
export function checkAgentIdentity(claimed: Agent | undefined, { side, node }: AgentIdentity): Agent {
  if (claimed?.side === side && claimed.node === node) return claimed;
  throw denied("the caller is not the agent that it says it is");
}

export function clusterService({ self, dataPort, silenceSeconds, callers, fabric, groups }: Parts): ClusterServer {
  const { bootId } = self();
  return {
    meet: duplex((stream) => {
      const caller = callers.agent(stream.call);
      const handler = groups.answer({
        write: (response) => stream.send(response),
        end: (error) => stream.close(error),
      });
      let greeted = false;
      stream.expectOpening(silenceSeconds, () => greeted);
      return {
        message(request) {
          const { body } = request;
          if (body?.$case === "greeting") negotiate([self(), checkAgentIdentity(body.greeting.caller, caller)]);
          greeted ||= body !== undefined;
          handler.message(request);
        },
        closed: () => handler.ended(),
      };
    }),

    admit: unary((call) => {
      const { caller, bootId: wanted } = call.request;
      const peer = checkAgentIdentity(caller, callers.agent(call));
      negotiate([self(), peer]);
      if (wanted !== bootId) throw new OfframpError("UNAVAILABLE", "it has restarted");
      return { ...fabric.admit(peer, call.request), dataPort };
    }),
  };
}
