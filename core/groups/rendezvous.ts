// Collects the members of a group and hands each the table. Once they go, it has nothing more to do with them.
import { OfframpError, asOfframpError, nameRanks } from "../../proto/errors.js";
import { HEARTBEAT_MS } from "../../proto/heartbeat.js";
import type { Enlistment, MeetResponse } from "../../proto/internal.js";
import { admissionMs } from "../links/admission.js";
import type { Cluster } from "./cluster.js";
import { hasQuorum } from "./quorum.js";
import { makeTable } from "./table.js";

/** Longer than engines may take to connect, so that their own error comes first. */
const readyMs = ({ silenceSeconds }: Cluster): number => admissionMs(silenceSeconds) + 5000;
const ROSTER_MS = 250;

/** The stream of one rank's agent. */
export interface Guest {
  send(response: MeetResponse): void;
  close(error?: OfframpError): void;
}

/** What that stream tells the meeting. */
export interface Visit {
  ready(): void;
  /** It cannot become ready, because of the ranks that the error names. */
  lost(error: OfframpError): void;
  gone(): void;
}

interface Seat {
  readonly enlistment: Enlistment;
  readonly guest: Guest;
  readonly deadline: NodeJS.Timeout;
}

class Meeting {
  private readonly seats = new Map<number, Seat>();
  /** The ranks that have yet to enlist; then, those that have yet to be ready. */
  private readonly awaited: Set<number>;
  /** The parent's ranks that their agents know to be gone for good. */
  private readonly departed = new Set<number>();
  private phase: "gathering" | "seated" | "over" = "gathering";
  private changed = false;
  private readonly heartbeat = setInterval(() => this.beat(), HEARTBEAT_MS);
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly first: Enlistment,
    private readonly cluster: Cluster,
    /** Frees the group's name for its next incarnation. */
    private readonly closeDoors: () => void,
  ) {
    this.awaited = new Set(Array.from({ length: first.size }, (_, rank) => rank));
    if (first.parent) this.timer = setTimeout(() => void this.checkRosters(), ROSTER_MS);
  }

  enlist(enlistment: Enlistment, guest: Guest): Visit {
    const { rank, size, home, timeoutMs } = enlistment;
    const other = this.seats.get(rank)?.enlistment;
    let objection: OfframpError | undefined;
    if (size !== this.first.size) {
      const sizes = `rank ${this.first.rank} passed ${this.first.size}; rank ${rank} passed ${size}`;
      objection = this.error("MISMATCH", [this.first.rank, rank], () => `ranks disagree on its size: ${sizes}`);
    } else if (other) {
      objection = this.error(
        "MISMATCH",
        [rank],
        (who) => `${who} joined twice, on ${other.home!.name} and on ${home!.name}`,
      );
    }
    if (objection) {
      guest.close(objection);
      this.finish(objection);
      return { ready: () => {}, lost: () => {}, gone: () => {} };
    }
    const expire = (): void =>
      this.finish(
        this.error(
          "TIMED_OUT",
          this.awaited,
          (who) => `${who} did not join within ${timeoutMs} ms; every rank must pass the same name and rendezvous`,
        ),
      );
    this.seats.set(rank, { enlistment, guest, deadline: setTimeout(expire, timeoutMs) });
    this.arrived(rank);
    return {
      ready: () => this.phase === "seated" && this.arrived(rank),
      lost: (error) => this.phase === "seated" && this.finish(error),
      gone: () => this.withdraw(rank),
    };
  }

  /** Errors name a parent group's ranks, as the new ones do not exist yet. */
  private error(code: OfframpError["code"], seats: Iterable<number>, explain: (who: string) => string): OfframpError {
    const ranks = [...seats].map((seat) => this.first.parent?.candidates[seat] ?? seat);
    const group = this.first.parent ? "the new group" : `group ${JSON.stringify(this.first.name)}`;
    return new OfframpError(code, `cannot form ${group}: ${explain(nameRanks(ranks))}`, { ranks });
  }

  private arrived(rank: number): void {
    this.awaited.delete(rank);
    this.changed = true;
    if (this.awaited.size > 0) return;
    if (this.phase === "gathering") return this.seat();
    for (const { guest } of this.seats.values()) guest.send({ body: { $case: "go", go: {} } });
    this.finish();
  }

  /** Only its agent can tell whether a rank that leaves a shrink has exited, or may ask again. */
  private withdraw(rank: number): void {
    if (this.phase !== "gathering" || !this.first.parent?.shrink) return this.lose([rank]);
    clearTimeout(this.seats.get(rank)?.deadline);
    this.seats.delete(rank);
    this.awaited.add(rank);
    this.changed = true;
    if (this.seats.size === 0) this.finish();
  }

  private lose(ranks: number[]): void {
    if (this.phase === "over" || ranks.length === 0) return;
    if (this.phase === "seated" || !this.first.parent?.shrink) {
      return this.finish(this.error("PEER_LOST", ranks, (who) => `lost ${who} while joining`));
    }
    for (const rank of ranks) if (this.phase === "gathering") this.arrived(rank);
  }

  /** In a shrink every rank of the parent is a candidate, so seats are numbered as the parent's ranks. */
  private checkQuorum(): void {
    const requests = [...this.seats.values()].map(({ enlistment }) => enlistment.parent!);
    if (requests.every(({ allowMinority }) => allowMinority)) return;
    const present = new Set(this.seats.keys());
    const remaining = this.first.parent!.candidates.filter((rank) => !this.departed.has(rank));
    // A group that an earlier attempt may have formed could be shrinking too.
    const unconfirmed = requests.map(({ unconfirmed }) => unconfirmed).filter(({ length }) => length > 0);
    const voters = [remaining, ...unconfirmed].find((ranks) => !hasQuorum(present, ranks));
    if (!voters) return;
    const absent = voters.filter((rank) => !present.has(rank));
    throw this.error(
      "PEER_LOST",
      absent,
      (who) =>
        `no quorum, as ${who} may be going on elsewhere. It takes more than half of ${voters.length} ranks, or half ` +
        `with the lowest, and this has ${voters.length - absent.length}. Exit, or shrink again once they can be reached; ` +
        "if you know that they have stopped, shrink with the option that allows a minority",
    );
  }

  private seat(): void {
    const seats = [...this.seats].sort(([a], [b]) => a - b);
    const { parent } = this.first;
    const parentRanks = parent ? seats.map(([asked]) => parent.candidates[asked]!) : [];
    try {
      if (parent?.shrink) this.checkQuorum();
      const table = makeTable(seats.map(([, { enlistment }]) => enlistment));
      this.closeDoors();
      this.phase = "seated";
      seats.forEach(([asked, { guest, deadline }], rank) => {
        clearTimeout(deadline);
        this.awaited.add(asked);
        guest.send({ body: { $case: "seating", seating: { table, rank, parentRanks } } });
      });
      clearTimeout(this.timer);
      const late = (who: string): string => `the engines of ${who} were not ready in ${readyMs(this.cluster) / 1000} s`;
      this.timer = setTimeout(() => this.finish(this.error("PEER_LOST", this.awaited, late)), readyMs(this.cluster));
    } catch (error) {
      this.finish(asOfframpError(error));
    }
  }

  /** The members of a split or a shrink are known, so their agents can be asked whether they are worth waiting for. */
  private async checkRosters(): Promise<void> {
    const { table, candidates } = this.first.parent!;
    const homeOf = (seat: number): number => table!.seats[candidates[seat]!]!.home;
    const check = async (home: number): Promise<void> => {
      const roster = await this.cluster.roster(table!.agents[home]!, table!.id);
      if (this.phase !== "gathering") return;
      for (const rank of roster?.departed ?? []) this.departed.add(rank);
      const alive = new Set(roster?.ranks);
      this.lose([...this.awaited].filter((seat) => homeOf(seat) === home && !alive.has(candidates[seat]!)));
    };
    await Promise.all([...new Set([...this.awaited].map(homeOf))].map(check));
    if (this.phase === "gathering") this.timer = setTimeout(() => void this.checkRosters(), HEARTBEAT_MS);
  }

  private beat(): void {
    const response: MeetResponse = this.changed
      ? { body: { $case: "awaited", awaited: { ranks: [...this.awaited] } } }
      : {};
    this.changed = false;
    for (const { guest } of this.seats.values()) guest.send(response);
  }

  private finish(error?: OfframpError): void {
    if (this.phase === "over") return;
    if (this.phase === "gathering") this.closeDoors();
    this.phase = "over";
    clearInterval(this.heartbeat);
    clearTimeout(this.timer);
    for (const { guest, deadline } of this.seats.values()) {
      clearTimeout(deadline);
      guest.close(error);
    }
  }
}

export class Rendezvous {
  private readonly meetings = new Map<string, Meeting>();

  constructor(private readonly cluster: Cluster) {}

  enlist(enlistment: Enlistment, guest: Guest): Visit {
    const { user, job, name, parent } = enlistment;
    const key = JSON.stringify([user, job, name, parent?.table?.id]);
    let meeting = this.meetings.get(key);
    if (!meeting)
      this.meetings.set(key, (meeting = new Meeting(enlistment, this.cluster, () => this.meetings.delete(key))));
    return meeting.enlist(enlistment, guest);
  }
}
