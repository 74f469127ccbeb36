import { OfframpError, fromFailure } from "../../proto/errors.js";
import type { Agent, ClusterServer } from "../../proto/internal.js";
import { MAX_RANKS } from "../../proto/limits.js";
import type { Groups } from "../groups/groups.js";
import { negotiate } from "../groups/protocol.js";
import type { Rendezvous, Visit } from "../groups/rendezvous.js";
import type { Fabric } from "../links/fabric.js";
import type { AgentIdentity } from "../platform/tls.js";
import { denied, type Callers } from "./callers.js";
import { duplex, unary } from "./handlers.js";

interface Parts {
  readonly self: () => Agent;
  readonly dataPort: number;
  readonly silenceSeconds: number;
  readonly callers: Callers;
  readonly fabric: Fabric;
  readonly groups: Groups;
  readonly rendezvous: Rendezvous;
}

/** An agent may speak only for itself. */
export function checkClaim(claimed: Agent | undefined, { side, node }: AgentIdentity): Agent {
  if (claimed?.side === side && claimed.node === node) return claimed;
  throw denied("the caller is not the agent that it says it is");
}

export function clusterService({
  self,
  dataPort,
  silenceSeconds,
  callers,
  fabric,
  groups,
  rendezvous,
}: Parts): ClusterServer {
  const { bootId } = self();
  return {
    meet: duplex((stream) => {
      const caller = callers.agent(stream.call);
      let visit: Visit | undefined;
      stream.expectOpening(silenceSeconds, () => visit !== undefined);
      return {
        message({ body }) {
          if (body?.$case === "ready") return visit?.ready();
          if (body?.$case === "lost") return visit?.lost(fromFailure(body.lost));
          if (visit || !body) throw new OfframpError("INVALID_ARGUMENT", "expected one enlistment");
          const { home, engine, tuning, rank, size } = body.enlistment;
          negotiate([self(), checkClaim(home, caller)]);
          if (engine?.node !== caller.node || !tuning || rank >= size || size > MAX_RANKS) {
            throw new OfframpError("INVALID_ARGUMENT", "the enlistment is malformed");
          }
          visit = rendezvous.enlist(body.enlistment, stream);
        },
        closed: () => visit?.gone(),
      };
    }),

    getRoster: unary((call) => {
      callers.agent(call);
      return { bootId, ...groups.roster(call.request.group) };
    }),

    admit: unary((call) => {
      const { caller, bootId: wanted } = call.request;
      const peer = checkClaim(caller, callers.agent(call));
      negotiate([self(), peer]);
      if (wanted !== bootId) throw new OfframpError("UNAVAILABLE", "it has restarted");
      return { ...fabric.admit(peer, call.request), dataPort };
    }),
  };
}
