import type { Agent, Frame } from "../../common/agents/internal.js";
import type { CloseInfo, Link } from "../links/link.js";
import { takePong } from "../links/ping.js";
import type { DirectPort } from "./direct-port.js";

type Body = NonNullable<Frame["body"]>;

export interface PortUser {
  frame(body: Body): void;
  closed(closure: CloseInfo): void;
}

/** A home agent's connection to one engine: a paired DPU's, or its own. It routes the engine's frames to ranks. */
export class EnginePort {
  /** How many ranks the engine serves, over all groups. */
  ranks = 0;
  /** By group, then rank. */
  private readonly users = new Map<string, Map<number, PortUser>>();

  constructor(
    readonly link: Link,
    /** The agent that runs the engine. Its address may change. */
    readonly agent: () => Agent,
    closed?: (closure: CloseInfo) => void,
    /** Set if ranks can call that engine directly. */
    readonly direct?: DirectPort,
  ) {
    link.handler = {
      frame: ({ group, body }) => body && this.route(this.users.get(group), body),
      closed: (closure) => {
        closed?.(closure);
        for (const ranks of this.users.values()) for (const user of ranks.values()) user.closed(closure);
        direct?.closed(closure.reason);
      },
    };
  }

  get attached(): boolean {
    return this.users.size > 0;
  }

  add(group: string, rank: number, user: PortUser): void {
    this.users.set(group, (this.users.get(group) ?? new Map<number, PortUser>()).set(rank, user));
  }

  remove(group: string, rank: number): void {
    const ranks = this.users.get(group);
    if (ranks?.delete(rank) && ranks.size === 0) this.users.delete(group);
  }

  private route(ranks: ReadonlyMap<number, PortUser> | undefined, body: Body): void {
    switch (body.$case) {
      case "complete":
        return ranks?.get(body.complete.rank)?.frame(body);
      case "report":
        return ranks?.get(body.report.rank)?.frame(body);
      case "attached":
        return body.attached.ranks.forEach((rank) => ranks?.get(rank)?.frame(body));
      case "inspection":
        return ranks?.get(body.inspection.rank)?.frame(body);
      case "admissionReply":
        return ranks?.get(body.admissionReply.rank)?.frame(body);
      case "directCalls":
        return ranks?.get(body.directCalls.rank)?.frame(body);
      case "laneDigest":
        return this.direct?.onDigest(body.laneDigest);
      case "callTotals":
        return this.direct?.onTotals(body.callTotals.totals);
      case "end":
        return ranks?.forEach((user) => user.frame(body));
      case "pong":
        return takePong(this.link, body.pong);
      default:
        throw new Error(`an engine sent ${body.$case}`);
    }
  }
}
