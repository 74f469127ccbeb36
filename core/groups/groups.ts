// The groups of the ranks whose sessions this agent holds. The agent is those ranks' home agent.
//
// A rank gets a Membership by a join (join/), a split (subgroups.ts) or a shrink (shrink/). Its calls then go through
// membership.ts to its engine (core/engine). An agent acts for all its ranks of a group at once, and keeps one table
// for them. The cluster has no other shared state.
import type { GroupRecord, Placement } from "../../common/api.js";
import { OfframpError } from "../../common/errors.js";
import type { Greeting, MeetRequest, MeetResponse, Table, Tuning } from "../../common/agents/internal.js";
import { toJson } from "../../common/grpc/json.js";
import { refusalToJoin } from "../engine/engine.js";
import { loggedRanks } from "../engine/mismatch.js";
import type { Log } from "../platform/log.js";
import type { EnginePort } from "./engine-port.js";
import { Joins, type Wait } from "./join/joins.js";
import { Rendezvous } from "./join/rendezvous.js";
import { LocalGroup, type LocalGroups } from "./local-group.js";
import type { Membership, GroupOptions } from "./membership.js";
import type { Network, Pipe, PipeHandler } from "./network.js";
import { place, type Engines } from "./placement.js";
import type { Totals } from "./recorder.js";
import { inspectGroup, recordOf } from "./records.js";
import { Shrinks } from "./shrink/shrinks.js";
import { Stream, unexpected, type Answered, type Request, type StreamHandler } from "./stream.js";

export class Groups implements LocalGroups {
  draining = false;
  private readonly all = new Map<string, LocalGroup>();
  private readonly joins: Joins;
  private readonly rendezvous: Rendezvous;
  private readonly shrinks: Shrinks;

  constructor(
    private readonly engines: Engines,
    private readonly network: Network,
    tuning: Tuning,
    private readonly totals: Totals,
    private readonly log: Log,
  ) {
    this.joins = new Joins(network, this, tuning);
    this.rendezvous = new Rendezvous(network);
    this.shrinks = new Shrinks(network, this);
  }

  /** The kind of link that direct ranks would use, or "" unless every DPU supports direct ranks. */
  directLink(): string {
    const ports = this.engines.dpus();
    return ports.every(({ direct }) => direct) ? (ports[0]?.link.kind ?? "") : "";
  }

  async join(
    terms: GroupOptions,
    { rank, size, placement, rendezvous }: { rank: number; size: number; placement: Placement; rendezvous?: string },
    wait: Wait,
  ): Promise<Membership> {
    const self = this.network.self();
    if (this.draining) throw refusalToJoin(self);
    const port = place(this.engines, terms, placement, () => this.joins.joiningRanks());
    // A group of one needs no remote rendezvous.
    const at = size > 1 && rendezvous !== undefined ? rendezvous : self.address;
    return await this.joins.join({ terms, rank, port }, size, at, wait);
  }

  async shrink(parent: Membership, allowMinority: boolean, wait: Wait): Promise<Membership> {
    return await this.shrinks.find(parent.table.id)!.ask(parent, allowMinority, wait);
  }

  /** Accepts a pipe that another agent has dialled. The caller must verify the identity in the greeting. */
  answer(pipe: Pipe<MeetResponse>): PipeHandler<MeetRequest> {
    const stream: Answered = new Stream(this.network, "its agent", () => pipe, {
      message: (body) => {
        const handler = body.$case === "greeting" && this.greet(stream, body.greeting);
        if (!handler) throw unexpected(body);
        stream.handler = handler;
      },
      closed: () => {},
    });
    return stream;
  }

  find(id: string): LocalGroup | undefined {
    return this.all.get(id);
  }

  open(id: string, table: () => Table): LocalGroup {
    if (this.all.has(id)) return this.all.get(id)!;
    const group: LocalGroup = new LocalGroup(table(), this.totals, {
      failed: (error) => {
        const members = loggedRanks(group.members.keys(), error).map((rank) => group.members.get(rank)!);
        const record: unknown = JSON.parse(toJson({ ...recordOf(members), error }));
        this.log.warn({ group: record }, "a group failed");
      },
      unavailable: (member) => this.shrinks.all.get(id)?.unavailable(member),
      emptied: () => {
        this.all.delete(id);
        this.shrinks.emptied(group.table);
      },
    });
    this.all.set(id, group);
    return group;
  }

  /** The ids of the groups with a rank here, and a placeholder for each join that has no table yet. */
  running(): unknown[] {
    return [...this.all.keys(), ...[...this.joins.localJoins.values()].filter(({ hasTable }) => !hasTable)];
  }

  /** The ranks that a join is still waiting for, as the rendezvous last reported. */
  awaitedInJoin({ user, job, name }: Pick<GroupOptions, "user" | "job" | "name">): number[] {
    const records = [...this.joins.localJoins.values()].flatMap((localJoin) =>
      localJoin.hasTable ? [] : localJoin.record(),
    );
    return records.find((one) => one.user === user && one.job === job && one.name === name)?.awaitedRanks ?? [];
  }

  uses(port: EnginePort): boolean {
    return port.attached || this.joins.joiningRanks().some((joiner) => joiner.port === port);
  }

  async records(visible: (user: string) => boolean): Promise<GroupRecord[]> {
    const groups = [...this.all.values()]
      .map(({ members, forming }) => ({ members: [...members.values()], forming }))
      .filter(({ members }) => visible(members[0]!.terms.user))
      .map(async ({ members, forming }) => ({ ...(await inspectGroup(members)), joining: forming }));
    const joins = [...this.joins.localJoins.values()].flatMap((localJoin) =>
      localJoin.hasTable ? [] : localJoin.record(),
    );
    const shrinks = [...this.shrinks.all.values()].flatMap((shrink) => shrink.record() ?? []);
    return [...(await Promise.all(groups)), ...[...joins, ...shrinks].filter(({ user }) => visible(user))];
  }

  private greet(stream: Answered, { caller, purpose }: Greeting): StreamHandler<Request> | undefined {
    switch (purpose?.$case) {
      case "join":
        return this.rendezvous.receive(stream, caller!, purpose.join);
      case "delivery":
        this.joins.onTableDelivery(purpose.delivery);
        stream.close();
        return stream.handler;
      case "shrink": {
        const shrink = this.shrinks.find(purpose.shrink.group);
        if (!shrink) throw new OfframpError("NOT_FOUND", "it does not know the group");
        return shrink.voter.follow(stream, purpose.shrink.position);
      }
    }
  }
}
