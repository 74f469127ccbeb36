// An engine runs the calls of the ranks that are attached to it. The same code serves on a host and on a DPU.
//
// A rank's home agent is the agent that holds its session (core/groups). Frames come from home agents through `serve`,
// and from other engines through the fabric. This file routes each frame to its EngineGroup. To follow a collective,
// read collectives.ts next.
import { OfframpError, messageOf, toFailure } from "../../common/errors.js";
import type { Agent, Attach, Frame, Table } from "../../common/agents/internal.js";
import type { Fabric } from "../links/fabric.js";
import type { Peer } from "../links/peer.js";
import type { Link } from "../links/link.js";
import { answerPing } from "../links/ping.js";
import type { SegmentStore } from "../memory/store.js";
import type { Log } from "../platform/log.js";
import type { Plane } from "../plane/plane.js";
import { checkAttach, checkTable } from "./checks.js";
import { DirectLanes } from "./direct/lanes.js";
import { EngineGroup } from "./engine-group.js";
import { GroupPeers, describeAgent } from "./peers.js";
import { refuseToDerive } from "./subgroups.js";
import { engineOf } from "./table.js";

export const refusalToJoin = (agent: Agent): OfframpError =>
  new OfframpError(
    "UNAVAILABLE",
    `${describeAgent(agent)} is draining, and takes no new groups; try again later, or on other nodes`,
  );

export class Engine {
  draining = false;
  private readonly groups = new Map<string, EngineGroup>();
  private readonly keys = new Set<number>();

  constructor(
    private readonly bootId: string,
    private readonly fabric: Fabric,
    private readonly plane: Plane,
    private readonly log: Log,
    private readonly identify: (address: string) => Promise<Agent>,
    /** Allocates the one-sided segments that live on a DPU. */
    private readonly store?: SegmentStore,
  ) {
    fabric.handler = {
      frame: (peer, frame) => this.fromPeer(peer, frame),
      lost: (peer, reason) => {
        log.info({ peer: peer.agent.name, reason }, "lost the link to an engine");
        for (const group of this.groups.values()) {
          const engine = group.peers.using(peer);
          if (engine !== undefined) group.engineLost(engine, reason);
        }
      },
      canCloseIdle: (peer) => [...this.groups.values()].every((group) => group.canCloseIdle(peer)),
      sharesNoGroup: ({ agent }) =>
        [...this.groups.values()].every(({ peers }) => peers.numberOf(agent.bootId) === undefined),
    };
  }

  /** Serves the agent at the other end of `home`. The engine reaches its ranks' memory through the same link. */
  serve(home: Link, closed?: (reason: string) => void): void {
    const toGroup = (from: Link, { group: id, body }: Frame): void => {
      const group = this.groups.get(id);
      if (group && body) guard(group, () => group.fromHome(from, body));
      else if (body?.$case === "derive") refuseToDerive(from, body.derive);
    };
    const lanes = new DirectLanes(home, { find: (id) => this.groups.get(id), frame: toGroup }, this.log);
    home.handler = {
      frame: (frame) => {
        const { body } = frame;
        if (body?.$case === "attach") return this.attach(home, body.attach);
        if (body?.$case === "ping") return answerPing(home, body.ping, (to) => this.linkTo(to));
        if (!lanes.handleFrame(frame)) toGroup(home, frame);
      },
      closed: ({ reason }) => {
        // Close the lanes first, so that their ranks get UNAVAILABLE for their own agent, and not PEER_LOST.
        lanes.close(reason);
        for (const group of this.groups.values()) group.homeLost(home, reason);
        closed?.(reason);
      },
    };
  }

  /** The ids of the open groups. */
  running(): string[] {
    return [...this.groups.keys()];
  }

  private attach(home: Link, { table, ranks }: Attach): void {
    checkTable(table);
    const group = this.groups.get(table.id);
    // If the group is already open, check the ranks against the table that opened it.
    checkAttach(group?.peers.table ?? table, ranks, this.bootId);
    const refused = this.draining && !table.derived;
    const opened = group ?? (refused ? undefined : this.open(table));
    if (opened) return void opened.attach(home, ranks);
    const clash = new OfframpError("UNAVAILABLE", "the group's id collides with another group's; try again");
    const error = toFailure(refused ? refusalToJoin(engineOf(table, ranks[0]!)) : clash);
    home.send({ group: table.id, body: { $case: "attached", attached: { ranks, error } } });
  }

  /** Returns undefined if the id or its key is in use. A user could cause such a collision by choosing tags. */
  private readonly open = (table: Table): EngineGroup | undefined => {
    const peers = new GroupPeers(table, this.bootId, this.fabric, this.plane);
    if (this.keys.has(peers.key)) return undefined;
    this.keys.add(peers.key);
    const owner = { open: this.open, disposed: () => this.keys.delete(peers.key) && this.groups.delete(table.id) };
    const group = new EngineGroup(peers, this.log, owner, this.store);
    this.groups.set(table.id, group);
    return group;
  };

  /** Opens a new link for a ping, of the kind that groups would use. */
  private async linkTo(address: string): Promise<Link> {
    const agent = await this.identify(address);
    if (agent.bootId === this.bootId)
      throw new OfframpError("INVALID_ARGUMENT", `${address} is this agent's own address`);
    return this.fabric.linkForPing(agent).catch((error) => {
      throw new OfframpError("UNAVAILABLE", `no data connection to ${describeAgent(agent)}: ${messageOf(error)}`);
    });
  }

  private fromPeer(peer: Peer, { group: id, body }: Frame): void {
    const group = this.groups.get(id);
    const engine = group?.peers.heardFrom(peer);
    if (group && body && engine !== undefined) return guard(group, () => group.fromPeer(engine, body));
    // The group is over here, but the sender does not know. Reply with an End if the sender would wait for an answer.
    const asks = body?.$case === "remote" && ["access", "arrival"].includes(body.remote.body?.$case ?? "");
    if (!asks && !["round", "rts", "pull", "deriveStep", "formed"].includes(body?.$case ?? "")) return;
    const fromSequence = body?.$case === "round" ? body.round.sequence : 0;
    peer.send({ group: id, body: { $case: "end", end: { fromSequence, progress: [] } } });
  }
}

function guard(group: EngineGroup, work: () => void): void {
  try {
    work();
  } catch (error) {
    group.fault(error);
  }
}
