// One group at one agent: its table, and the ranks that have their sessions here.
import { ErrorCode, type Failure } from "../../common/api.js";
import { nameRanks } from "../../common/errors.js";
import type { Table } from "../../common/agents/internal.js";
import { describeAgent } from "../engine/peers.js";
import { engineOf, ranksSharingEngine } from "../engine/table.js";
import type { EnginePort } from "./engine-port.js";
import { Membership, type GroupOptions } from "./membership.js";
import { Recorder, type Totals } from "./recorder.js";

export interface LocalGroupHandler {
  /** Called at most once, and only after some rank has received the group. */
  failed(error: Failure): void;
  /** The rank has lost its engine, or begun to leave. */
  unavailable(member: Membership): void;
  emptied(): void;
}

/** A rank that is about to become a member. */
export interface NewMember {
  readonly terms: GroupOptions;
  readonly rank: number;
  readonly port: EnginePort;
}

export class LocalGroup {
  readonly members = new Map<number, Membership>();
  private state: "forming" | "formed" | "failed" = "forming";
  private readonly losses = new Map<EnginePort, Failure>();

  constructor(
    readonly table: Table,
    private readonly totals: Totals,
    private readonly handler: LocalGroupHandler,
  ) {}

  /** True until a rank has received the group. */
  get forming(): boolean {
    return this.state === "forming";
  }

  add({ terms, rank, port }: NewMember): Membership {
    const member: Membership = new Membership(terms, this.table, rank, port, new Recorder(this.totals), {
      ended: () => this.noteFailure(member.error),
      unavailable: () => this.handler.unavailable(member),
      left: () => this.members.delete(rank) && this.members.size === 0 && this.handler.emptied(),
      lossOfEngine: (reason) => this.lossOfEngine(member, reason),
    });
    this.members.set(rank, member);
    return member;
  }

  /** Attaches the members, sending the table once to each engine. Resolves with each member's error, if any. */
  attach(members: readonly Membership[]): Promise<(Failure | undefined)[]> {
    for (const alike of byPort(members)) {
      alike[0]!.send({ $case: "attach", attach: { table: this.table, ranks: alike.map(({ rank }) => rank) } });
    }
    return Promise.all(members.map((member) => member.attached()));
  }

  /** Called once every engine has opened the group. */
  formed(members: readonly Membership[]): void {
    for (const [one] of byPort(members)) one!.send({ $case: "formed", formed: {} });
    this.markDelivered(members);
  }

  /** Called just before these ranks receive the group. */
  markDelivered(members: readonly Membership[]): void {
    if (this.state === "forming") this.state = "formed";
    this.noteFailure(members.find(({ error }) => error)?.error);
  }

  private noteFailure(error: Failure | undefined): void {
    if (!error || this.state !== "formed") return;
    this.state = "failed";
    this.handler.failed(error);
  }

  private lossOfEngine({ port, rank }: Membership, reason: string): Failure {
    if (!this.losses.has(port)) {
      const ranks = ranksSharingEngine(this.table, rank);
      const message = `lost ${nameRanks(ranks)} with ${describeAgent(engineOf(this.table, rank))}: ${reason}`;
      this.losses.set(port, { code: ErrorCode.PEER_LOST, message, ranks });
    }
    return this.losses.get(port)!;
  }
}

export function byPort(members: readonly Membership[]): Membership[][] {
  const ports = new Map<EnginePort, Membership[]>();
  for (const member of members) if (!ports.get(member.port)?.push(member)) ports.set(member.port, [member]);
  return [...ports.values()];
}

/** An agent's groups, by id. */
export interface LocalGroups {
  find(id: string): LocalGroup | undefined;
  /** The caller must add a member at once. `table` is called only if the group is new here. */
  open(id: string, table: () => Table): LocalGroup;
}
