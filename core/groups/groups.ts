// The ranks that have their sessions at this agent, and how they come to be members.
import { Placement, Side, type GroupRecord } from "../../proto/api.js";
import { OfframpError, asOfframpError, fromFailure, messageOf, nameRanks, renumber } from "../../proto/errors.js";
import { Parent, type Agent, type Seating, type Tuning } from "../../proto/internal.js";
import { toJson } from "../../proto/json.js";
import { refusalToJoin } from "../engine/engine.js";
import type { Log } from "../platform/log.js";
import type { Cluster, Roster } from "./cluster.js";
import type { EnginePort } from "./engine-port.js";
import { Membership, type Terms } from "./membership.js";
import { Departures } from "./quorum.js";
import { Recorder, type Totals } from "./recorder.js";
import { inspectGroup, recordOf, recordOfJoin, type Joiner } from "./records.js";

/** The engines that a rank of this agent can be placed on. */
export interface Engines {
  readonly own: EnginePort;
  /** On a DPU, its own. */
  dpus(): EnginePort[];
  whyNoDpu(): string;
}

export interface Wait {
  readonly timeoutMs: number;
  readonly signal: AbortSignal;
}

interface Application extends Wait {
  readonly terms: Terms;
  readonly port: EnginePort;
  readonly rendezvous: Agent | string;
  /** Under which ranks meet; a subgroup's is unique to the call that makes it. */
  readonly meeting: string;
  readonly rank: number;
  readonly size: number;
  readonly parent?: Parent;
  /** From here on, other ranks may come to have the group even if this one does not. It may throw, to prevent that. */
  readonly seated?: (seating: Seating) => void;
}

const isUnavailable = (error: unknown): boolean => asOfframpError(error).code === "UNAVAILABLE";

/** A rank that gives up on a join because of another passes that blame on. */
const reasonToLeave = ({ rank }: Membership, error: OfframpError): OfframpError =>
  error.ranks.length > 0
    ? error
    : new OfframpError("PEER_LOST", `rank ${rank} could not join: ${error.message}`, { ranks: [rank] });

export class Groups {
  draining = false;
  private readonly joiners = new Set<Joiner>();
  /** By the group's id. */
  private readonly members = new Map<string, Set<Membership>>();
  private readonly departures = new Departures();

  constructor(
    private readonly engines: Engines,
    private readonly cluster: Cluster,
    private readonly tuning: Tuning,
    private readonly totals: Totals,
    private readonly log: Log,
  ) {}

  /** The link over which ranks would be direct on any of the DPUs, or nothing. */
  directLink(): string {
    const ports = this.engines.dpus();
    return ports.every(({ direct }) => direct) ? (ports[0]?.link.kind ?? "") : "";
  }

  async join(
    terms: Terms,
    { rank, size, placement, rendezvous }: { rank: number; size: number; placement: Placement; rendezvous?: string },
    wait: Wait,
  ): Promise<Membership> {
    if (this.draining) throw refusalToJoin(this.cluster.self());
    const port = this.place(terms, placement);
    // A group of one has nobody to meet elsewhere.
    const at = size > 1 && rendezvous !== undefined ? rendezvous : this.cluster.self();
    return await this.enlist({ terms, port, rendezvous: at, meeting: terms.name, rank, size, ...wait });
  }

  /** `candidates` are the ranks of `parent` with this one's color, in their new order. */
  async split(
    parent: Membership,
    candidates: number[],
    { sequence, color }: { sequence: number; color: number },
    wait: Wait,
  ): Promise<Membership> {
    const { agents, seats } = parent.table;
    const { home } = seats[candidates[0]!]!;
    const meeting = `split ${sequence}.${color}`;
    try {
      return await this.regroup(parent, { candidates }, agents[home]!, meeting, wait);
    } catch (cause) {
      if (!isUnavailable(cause)) throw cause;
      const ranks = candidates.filter((rank) => seats[rank]!.home === home);
      throw new OfframpError("PEER_LOST", `lost ${nameRanks(ranks)}: ${messageOf(cause)}`, { ranks, cause });
    }
  }

  async shrink(parent: Membership, allowMinority: boolean, wait: Wait): Promise<Membership> {
    if (parent.successor?.formed) {
      throw new OfframpError("FAILED_PRECONDITION", "this group has been shrunk already; use the group that it became");
    }
    if (parent.lost) throw fromFailure(parent.error!);
    const { rank, table } = parent;
    parent.end(new OfframpError("ABORTED", `rank ${rank} is shrinking the group; call shrink too`, { ranks: [rank] }));
    const candidates = table.seats.map((_, candidate) => candidate);
    const earlier = parent.successor;
    const request = { candidates, shrink: true, allowMinority, unconfirmed: earlier?.ranks };
    let seated = false;
    const onSeated = ({ parentRanks }: Seating): void => {
      // It may already have been reported as having no vote.
      if (!parent.available) throw new OfframpError("PEER_LOST", `lost rank ${rank} while joining`, { ranks: [rank] });
      parent.successor = { ranks: parentRanks, formed: false };
      seated = true;
    };
    // The first agent that still answers is the same one for every survivor.
    for (const home of new Set(table.seats.map((seat) => seat.home))) {
      const agent = table.agents[home]!;
      if (!(await this.cluster.roster(agent, table.id))) continue;
      try {
        const membership = await this.regroup(parent, request, agent, "shrunk", { ...wait, seated: onSeated });
        parent.successor!.formed = true;
        return membership;
      } catch (error) {
        // Either the rendezvous said so or this rank never became ready, so no rank has that group.
        if (seated && !wait.signal.aborted && asOfframpError(error).code === "PEER_LOST") parent.successor = earlier;
        // It was lost while the survivors gathered, and they all move on to the next.
        if (seated || !isUnavailable(error)) throw error;
      }
    }
    throw new OfframpError(
      "UNAVAILABLE",
      "no agent of the group can be reached, not even this one; check network.fabric",
    );
  }

  /** The ids of the groups with a rank here, and a stand-in for each rank that has yet to be seated. */
  running(): unknown[] {
    return [...this.members.keys(), ...[...this.joiners].filter(({ seated }) => !seated)];
  }

  uses(port: EnginePort): boolean {
    return port.attached || [...this.joiners].some((joiner) => joiner.port === port);
  }

  roster(id: string): Roster {
    const members = [...(this.members.get(id) ?? [])];
    const gone = members.filter(({ available, keepsVote }) => !available && !keepsVote);
    return {
      ranks: members.filter(({ available }) => available).map(({ rank }) => rank),
      departed: [...this.departures.of(id), ...gone.map(({ rank }) => rank)],
    };
  }

  async records(visible: (user: string) => boolean): Promise<GroupRecord[]> {
    const groups = [...this.members.values()]
      .map((members) => [...members])
      .filter(([one]) => visible(one!.terms.user));
    const joiners = [...this.joiners].filter(({ terms, seated }) => !seated && visible(terms.user));
    return [...(await Promise.all(groups.map(inspectGroup))), ...joiners.map(recordOfJoin)];
  }

  private place(terms: Terms, placement: Placement): EnginePort {
    const { own } = this.engines;
    if (placement === Placement.HOST) {
      if (own.agent().side === Side.HOST) return own;
      throw new OfframpError(
        "INVALID_ARGUMENT",
        'a rank on a DPU runs its collectives there; use placement "dpu" or "any"',
      );
    }
    const dpus = this.engines.dpus();
    if (dpus.length === 1) return dpus[0]!;
    if (dpus.length > 1) return this.leastBusy(dpus, terms);
    if (placement === Placement.ANY) return own;
    const remedy = 'See `offramp status`, or join with placement "any" or "host" to run on the host\'s CPUs';
    throw new OfframpError("UNAVAILABLE", `no DPU is paired: ${this.engines.whyNoDpu()}. ${remedy}`);
  }

  /** Spreads the ranks of one group first, and then all ranks. */
  private leastBusy(ports: EnginePort[], { user, job, name }: Terms): EnginePort {
    const members = [...this.members.values()].flatMap((group) => [...group]);
    const costs = ports.map((port) => {
      const joining = [...this.joiners].filter((joiner) => joiner.port === port);
      const siblings = joining.filter(({ terms }) => terms.user === user && terms.job === job && terms.name === name);
      return {
        port,
        siblings: siblings.length,
        all: joining.length + members.filter((one) => one.port === port).length,
      };
    });
    return costs.sort((a, b) => a.siblings - b.siblings || a.all - b.all)[0]!.port;
  }

  private regroup(
    old: Membership,
    request: Partial<Parent>,
    rendezvous: Agent,
    meeting: string,
    wait: Wait & Pick<Application, "seated">,
  ): Promise<Membership> {
    const parent = Parent.create({ ...request, table: old.table });
    const { candidates } = parent;
    const terms = { ...old.terms, name: `${old.terms.name.slice(0, 200)}/${meeting}` };
    const seat = { rank: candidates.indexOf(old.rank), size: candidates.length };
    return this.enlist({
      terms,
      port: old.port,
      rendezvous,
      meeting,
      ...seat,
      parent,
      ...wait,
    });
  }

  private async enlist(application: Application): Promise<Membership> {
    const { terms, port, rendezvous, meeting, rank, size, parent, timeoutMs, signal } = application;
    const enlistment = {
      ...{ user: terms.user, job: terms.job, name: meeting, rank, size, parent, timeoutMs },
      ...{ home: this.cluster.self(), engine: port.agent(), tuning: this.tuning },
    };
    const joiner: Joiner = { terms, port, rank, size, awaited: [] };
    // Until the group has formed, its caller knows the ranks by their numbers in the parent. Its engines do not.
    let parentRanks: number[] | undefined;
    const toParent = (rank: number): number => parentRanks?.[rank] ?? rank;
    const fromParent = (rank: number): number => parentRanks?.indexOf(rank) ?? rank;
    this.joiners.add(joiner);
    try {
      await this.cluster.meet(
        rendezvous,
        enlistment,
        {
          awaiting: (ranks) => (joiner.awaited = ranks),
          seated: async (seating) => {
            application.seated?.(seating);
            if (parent) parentRanks = seating.parentRanks;
            joiner.seated = this.admit(terms, seating, port);
            await joiner.seated.attach().catch((error) => Promise.reject(renumber(asOfframpError(error), toParent)));
          },
        },
        signal,
      );
      return joiner.seated!;
    } catch (error) {
      // Others may have this group. The rank may shrink the old one again, so it must still count against them here.
      if (joiner.seated && parent?.shrink) joiner.seated.mayRetryShrink = true;
      void joiner.seated?.leave(reasonToLeave(joiner.seated, renumber(asOfframpError(error), fromParent)));
      throw error;
    } finally {
      this.joiners.delete(joiner);
    }
  }

  private admit(terms: Terms, { table, rank }: Seating, port: EnginePort): Membership {
    const { id } = table!;
    const group = this.members.get(id) ?? new Set();
    const membership: Membership = new Membership(terms, table!, rank, port, new Recorder(this.totals), {
      ended: () => {
        // The ranks here learn of it one after another; the first writes the record of all.
        if ([...group].some((other) => other !== membership && other.error)) return;
        this.log.warn({ group: JSON.parse(toJson(recordOf([...group]))) as unknown }, "a group failed");
      },
      left: () => {
        if (!group.delete(membership)) return;
        if (!membership.keepsVote) this.departures.add(id, rank);
        if (group.size === 0) this.members.delete(id);
      },
    });
    this.members.set(id, group.add(membership));
    return membership;
  }
}
