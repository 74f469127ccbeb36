// One group's one-sided calls at one engine. It routes each frame to the rank that the frame is about.
import { ErrorCode, RankHealth, type Failure } from "../../../common/api.js";
import type { Access, Arrival, Remote, Task } from "../../../common/agents/internal.js";
import { MAX_TIMEOUT_MS } from "../../../common/limits.js";
import { asGroupEnded } from "../../../common/calls/one-sided.js";
import type { Link } from "../../links/link.js";
import type { SegmentStore } from "../../memory/store.js";
import type { Memory } from "../memory.js";
import type { Transfers, Origin } from "../transfers.js";
import type { GroupPeers } from "../peers.js";
import { COUNTING_ENGINE, Creations } from "./creations.js";
import { failureOf, left } from "./failures.js";
import { ServedRank, type OneSidedContext } from "./served-rank.js";
import type { Reply } from "./target.js";

export class OneSidedGroup implements OneSidedContext {
  ending: Failure | undefined;
  private readonly ranks = new Map<number, ServedRank>();
  private readonly creations: Creations;
  private readonly lost = new Set<number>();
  private readonly size: number;

  constructor(
    readonly peers: GroupPeers,
    readonly transfers: Transfers,
    readonly store: SegmentStore | undefined,
    private readonly departed: ReadonlySet<number>,
  ) {
    this.size = peers.layout.engineOf.length;
    this.creations = new Creations(this.size, departed, (arrived) =>
      this.tell(arrived.rank, { $case: "arrived", arrived }),
    );
  }

  attach(rank: number, home: Link): void {
    if (!this.ranks.has(rank)) this.ranks.set(rank, new ServedRank(rank, home, this));
  }

  detach(rank: number): void {
    const served = this.ranks.get(rank);
    this.ranks.delete(rank);
    served?.detach();
  }

  onTask(task: Task): void {
    this.ranks.get(task.rank)!.onTask(task);
  }

  fromPeer(engine: number, { body }: Remote): void {
    switch (body?.$case) {
      case "access":
        this.assertOwnRank(engine, body.access.origin);
        return this.onAccess(body.access);
      case "report":
        return this.ranks.get(body.report.rank)?.onReport(body.report);
      case "arrival":
        this.assertOwnRank(engine, body.arrival.rank);
        return this.creations.onArrival(body.arrival);
      case "arrived":
        return this.ranks.get(body.arrived.rank)?.onArrived(body.arrived);
      default:
        throw new RangeError("an engine sent an empty one-sided frame");
    }
  }

  onDeparture(): void {
    this.creations.onDeparture();
    if (this.ending || this.othersLeft()) for (const rank of this.ranks.values()) rank.failStuckTasks();
  }

  /** Records the lost ranks that the failure names. Returns true if any of them is new. */
  noteLoss({ code, ranks }: Failure): boolean {
    const before = this.lost.size;
    if (code === ErrorCode.PEER_LOST) for (const rank of ranks) if (rank < this.size) this.lost.add(rank);
    return this.lost.size > before;
  }

  end(error: Failure): void {
    this.ending ??= asGroupEnded(error);
    for (const rank of this.ranks.values()) rank.failStuckTasks();
  }

  othersLeft(): Failure | undefined {
    const { departed } = this;
    return departed.size > 0 && departed.size === this.size - 1 ? left([...departed].sort((a, b) => a - b)) : undefined;
  }

  health(): RankHealth[] {
    return this.peers.layout.engineOf.map((_, rank) => {
      if (this.departed.has(rank)) return RankHealth.LEFT;
      return this.lost.has(rank) ? RankHealth.LOST : RankHealth.HEALTHY;
    });
  }

  access(access: Access): void {
    this.tell(access.target, { $case: "access", access });
  }

  arrive(arrival: Arrival): void {
    if (!this.ending) this.send(COUNTING_ENGINE, { $case: "arrival", arrival });
  }

  readonly reply: Reply = ({ origin: rank, ticket }, outcome) =>
    this.tell(rank, { $case: "report", report: { rank, ticket, asOf: 0, ...outcome } });

  private onAccess(access: Access): void {
    const { origin, target, op } = access;
    if (op?.$case === "passive" && op.passive.timeoutMs > MAX_TIMEOUT_MS) throw new RangeError("too long a timeout");
    const served = this.ranks.get(target);
    if (!served || (this.ending && origin !== target))
      return this.reply(access, { error: this.ending ?? left([target]) });
    try {
      served.target.onAccess(access);
    } catch (error) {
      this.reply(access, { error: failureOf(error) });
    }
  }

  /** Returns the bytes that a Pull asks for, or the reason to refuse it. */
  find({ rank, offset, source }: Origin, length: number): Memory | Failure {
    const served = this.ranks.get(rank);
    if (!served || !source || source.$case === "rts") return this.ending ?? left([rank]);
    try {
      if (source.$case === "piece") return served.piece(source.piece.ticket, source.piece.index, offset, length);
      const { segment, origin, asOf } = source.segment;
      return served.segments.slice({ segment, offset, length }, origin, asOf);
    } catch (error) {
      return failureOf(error);
    }
  }

  /** An engine may send requests only for its own ranks. */
  assertOwnRank(engine: number, rank: number): void {
    if (this.peers.layout.engineOf[rank] !== engine) throw new RangeError("a frame held another engine's rank");
  }

  private tell(rank: number, body: Remote["body"]): void {
    this.send(this.peers.layout.engineOf[rank]!, body);
  }

  private send(engine: number, body: Remote["body"]): void {
    if (engine === this.peers.self) this.fromPeer(engine, { body });
    else this.peers.send(engine, { $case: "remote", remote: { body } });
  }
}
