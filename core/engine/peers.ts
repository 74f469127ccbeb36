import { createHash } from "node:crypto";
import { Side } from "../../common/api.js";
import { nameOf } from "../../common/names.js";
import type { Agent, Frame, Table, Tuning } from "../../common/agents/internal.js";
import { MAX_STRIPES } from "../../common/limits.js";
import type { Fabric } from "../links/fabric.js";
import type { Peer } from "../links/peer.js";
import type { Flow, Pace } from "../plane/copy.js";
import type { Plane } from "../plane/plane.js";
import { layoutOf } from "../schedules/layout.js";
import type { Layout } from "../schedules/schedule.js";
import { engineOf } from "./table.js";

export type Body = NonNullable<Frame["body"]>;

/** "the dpu agent of node n1 (n1-bf)". */
export const describeAgent = ({ side, node, name }: Agent): string =>
  `the ${nameOf(Side, side)} agent of ${node}${name === node ? "" : ` (${name})`}`;

/**
 * The engines at power-of-two distances, in both directions. Agreement and progress queries use only these links. They
 * also keep the group connected when several engines are lost, so that every survivor hears of the loss.
 */
export function neighboursOf(engine: number, count: number): number[] {
  const neighbours: number[] = [];
  for (let distance = 1; distance < count; distance *= 2) {
    neighbours.push((engine + distance) % count, (engine - distance + count) % count);
  }
  return neighbours;
}

/** The engines of one group, as seen from one of them. */
export class GroupPeers {
  readonly group: string;
  /** `key` identifies the group between data planes. `handle` identifies it in the local data plane's events. */
  readonly key: number;
  readonly handle: number;
  readonly layout: Layout;
  readonly tuning: Tuning;
  /** This engine's number, and how many there are. */
  readonly self: number;
  readonly count: number;
  readonly bootIds: readonly string[];
  /** How many threads share a call: as many as the engine with the fewest has. */
  readonly stripes: number;
  readonly pace: Pace;
  private readonly agents: Agent[];
  private readonly numbers: Map<string, number>;
  private readonly known = new Map<number, Peer>();

  constructor(
    readonly table: Table,
    bootId: string,
    private readonly fabric: Fabric,
    readonly plane: Plane,
  ) {
    this.group = table.id;
    this.key = Number(createHash("sha256").update(table.id).digest().readBigUInt64LE() >> 11n);
    this.handle = plane.newHandle();
    this.tuning = table.tuning!;
    this.layout = layoutOf(table.locationIndexes.map((location) => table.locations[location]!.engine));
    this.agents = this.layout.ranksOf.map((ranks) => engineOf(table, ranks[0]!));
    this.numbers = new Map(this.agents.map((agent, engine) => [agent.bootId, engine]));
    this.self = this.numbers.get(bootId)!;
    this.count = this.agents.length;
    this.bootIds = this.agents.map((agent) => agent.bootId);
    this.stripes = Math.max(1, Math.min(MAX_STRIPES, ...this.agents.map((agent) => agent.workers)));
    this.pace = { chunkBytes: this.tuning.chunkBytes, window: this.tuning.window, stripes: this.stripes };
  }

  /** The engine `distance` positions ahead, wrapping around. */
  at(distance: number): number {
    return (this.self + distance + this.count) % this.count;
  }

  ranksOf(engine: number): readonly number[] {
    return this.layout.ranksOf[engine]!;
  }

  describe(engine: number): string {
    return describeAgent(this.agents[engine]!);
  }

  numberOf(bootId: string): number | undefined {
    return this.numbers.get(bootId);
  }

  flowWith(engine: number, flow: number): Flow {
    return { peer: this.bootIds[engine]!, owner: this.handle, key: this.key, flow };
  }

  /** Connects to the neighbours. `mutual` means that all the other engines are connecting too. */
  async connect(mutual: boolean): Promise<void> {
    const neighbours = neighboursOf(this.self, this.count).map((engine) => this.peer(engine, mutual));
    await Promise.all(neighbours.map((peer) => new Promise((settled) => peer.whenSettled(settled))));
  }

  peer(engine: number, mutual = false): Peer {
    let peer = this.known.get(engine);
    if (!peer || peer.closedIdle) this.known.set(engine, (peer = this.fabric.peer(this.agents[engine]!, mutual)));
    return peer;
  }

  /** Returns the sender's engine number, if it is in this group. From now on, losing that peer ends the group. */
  heardFrom(peer: Peer): number | undefined {
    const engine = this.numbers.get(peer.agent.bootId);
    if (engine !== undefined && (this.known.get(engine)?.closedIdle ?? true)) this.known.set(engine, peer);
    return engine;
  }

  /** The engine's number, if the group has been using that peer. */
  using(peer: Peer): number | undefined {
    const engine = this.numbers.get(peer.agent.bootId);
    const known = engine === undefined ? undefined : this.known.get(engine);
    // After an idle close, the group's waiting frames moved to the new Peer.
    return known === peer || known?.closedIdle ? engine : undefined;
  }

  send(engine: number, body: Body): void {
    this.peer(engine).send({ group: this.group, body });
  }

  /** Sends to every engine that this one has exchanged frames with. */
  sendToKnown(body: Body): void {
    for (const [engine, { closedIdle }] of this.known) if (!closedIdle) this.send(engine, body);
  }
}
