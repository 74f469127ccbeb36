// One group at one engine: which ranks are attached, which have left, and how the group ends. It also routes the
// group's frames to point-to-point.ts, one-sided/ and subgroups.ts. The frames of a collective go straight to the data
// plane; see collectives.ts.
//
// A rank is lost when its process exits or its session closes. Silence never counts, because the rank may be computing.
import { Collective, ErrorCode, Side, type Failure } from "../../common/api.js";
import { isPointToPoint } from "../../common/calls/collectives.js";
import { OfframpError, asOfframpError, nameRanks, toFailure } from "../../common/errors.js";
import type { Departure, End, Submit, Table } from "../../common/agents/internal.js";
import { leftWithCallsPending } from "../../common/calls/start-rules.js";
import type { Peer } from "../links/peer.js";
import type { Link } from "../links/link.js";
import type { SegmentStore } from "../memory/store.js";
import type { Log } from "../platform/log.js";
import type { Fault } from "../plane/plane.js";
import { checkFromPeer, checkSubmit } from "./checks.js";
import { Collectives, type Overdue } from "./collectives.js";
import { badAddress, type DirectRank } from "./direct/rank.js";
import { PointToPoint } from "./point-to-point.js";
import type { Memory } from "./memory.js";
import { Transfers, type Origin } from "./transfers.js";
import { Gossip } from "./gossip.js";
import { OneSidedGroup } from "./one-sided/one-sided.js";
import { neighboursOf, type Body, type GroupPeers } from "./peers.js";
import { RankCall } from "./rank-call.js";
import { ProgressQueries, notStarted, errorForCall, withProgress } from "./progress-query.js";
import { Subgroups, type Child } from "./subgroups.js";
import { engineOf, withNodes } from "./table.js";
import { loggedRanks } from "./mismatch.js";

/** How long to wait, after a direct rank hangs up, to learn whether its host's agent has died. */
const HOST_LOSS_GRACE_MS = 250;

export interface GroupOwner {
  open(table: Table): Child | undefined;
  disposed(): void;
}

export class EngineGroup implements Child {
  /** The link to each attached rank's home agent. */
  private readonly homes = new Map<number, Link>();
  /** The attached ranks that make their calls on a direct lane. */
  private readonly direct = new Map<number, DirectRank>();
  private readonly departed = new Set<number>();
  private readonly transfers: Transfers;
  private readonly collectives: Collectives;
  private readonly pointToPoint: PointToPoint;
  private readonly oneSided: OneSidedGroup;
  private readonly progressQueries: ProgressQueries;
  private readonly subgroups: Subgroups;
  private readonly gossip: Gossip;
  readonly size: number;
  ending: End | undefined;
  /** Calls that time out together share one progress query. */
  private overdue: Overdue[] = [];
  private disposed = false;

  constructor(
    readonly peers: GroupPeers,
    private readonly log: Log,
    private readonly owner: GroupOwner,
    store?: SegmentStore,
  ) {
    const fault = (error: unknown): void => this.fault(error);
    const failed = (failure: Fault, rank?: number): void => this.planeFailed(failure, rank);
    this.size = peers.layout.engineOf.length;
    this.transfers = new Transfers(peers, { find: (origin, length) => this.find(origin, length), failed });
    this.collectives = new Collectives(peers, {
      failed,
      fault,
      overdue: (call) => this.queryProgress(call),
      idle: () => this.disposeIfDone(),
    });
    this.pointToPoint = new PointToPoint(peers, this.transfers, this.departed, fault);
    const onDpu = engineOf(peers.table, peers.ranksOf(peers.self)[0]!).side === Side.DPU;
    this.oneSided = new OneSidedGroup(peers, this.transfers, onDpu ? store : undefined, this.departed);
    this.progressQueries = new ProgressQueries(peers, () => this.collectives.progress());
    this.gossip = new Gossip(peers);
    this.subgroups = new Subgroups(peers, {
      open: (table) => owner.open(table),
      homeOf: (rank) => this.homes.get(rank),
      end: (error) => this.end({ error, fromSequence: 0, progress: [] }),
    });
  }

  /** Replies once the neighbours are connected, so that a broken fabric fails the join and not the first call. */
  async attach(home: Link, ranks: number[]): Promise<void> {
    this.attachRanks(home, ranks);
    await this.peers.connect(true);
    this.tell(home, { $case: "attached", attached: { ranks, error: this.ending?.error } });
  }

  attachRanks(home: Link, ranks: readonly number[]): void {
    for (const rank of ranks) {
      this.homes.set(rank, home);
      this.collectives.attachRank(rank, home);
      this.oneSided.attach(rank, home);
    }
  }

  /**
   * Called once every engine has opened the group. An End sent earlier may have reached an engine too soon, so it is
   * sent again. Otherwise this asks the next engine, which replies with an End if it has already dropped the group.
   */
  private formed(): void {
    if (this.ending) this.gossip.end(this.ending);
    else if (this.peers.count > 1) this.peers.send(this.peers.at(1), { $case: "formed", formed: {} });
  }

  abandon(error: Failure): void {
    if (this.ending) this.gossip.end(this.ending);
    else this.end({ error, fromSequence: 0, progress: [] });
  }

  homeOf(rank: number): Link | undefined {
    return this.homes.get(rank);
  }

  admit(rank: DirectRank): void {
    this.direct.set(rank.rank, rank);
  }

  /**
   * Only a rank with pending calls is lost here. An idle rank may have left cleanly, which its host's agent will
   * report. Otherwise the rank reports the closed lane at its next call.
   */
  laneClosed(direct: DirectRank): void {
    if (direct.busy) this.loseDirect(direct, direct.rank);
  }

  /** Ends the group on behalf of a direct rank. Calls before `from` that the rank has seen finish still complete. */
  endFor(rank: number, cause: OfframpError | Failure, from = Infinity): void {
    const error = cause instanceof OfframpError ? toFailure(cause) : cause;
    // If the rank just exits after a refused call, the other ranks should get the refusal as that call's error.
    const unfinished = this.direct.get(rank)?.giveUp(error.code !== ErrorCode.PEER_LOST) ?? Infinity;
    this.end({ error, fromSequence: Math.min(from, this.collectives.startedBy(rank), unfinished), progress: [] });
  }

  /**
   * Handles a frame from a rank's home agent. A direct rank's sends and receives come here too, with its lane as
   * `home`.
   */
  fromHome(home: Link, body: Body): void {
    switch (body.$case) {
      case "submit":
        return this.submit(home, body.submit);
      case "task":
        if (this.homes.get(body.task.rank) !== home) throw new Error("a task came for a rank that is not attached");
        return this.oneSided.onTask(body.task);
      case "end": {
        const { error, directRank, fromSequence } = body.end;
        if (!error) throw new Error("a home agent ended the group without a cause");
        if (directRank === undefined) return this.end(body.end);
        if (this.peers.layout.engineOf[directRank] !== this.peers.self)
          throw new Error("a home agent ended the group for another engine's rank");
        return this.endFor(directRank, error, fromSequence);
      }
      case "detach":
        return void (this.homes.get(body.detach.rank) === home && this.detach(body.detach.rank));
      case "derive":
        return this.subgroups.onDerive(home, body.derive);
      case "formed":
        return this.formed();
      case "inspect":
        return void this.inspect(home, body.inspect.rank);
      default:
        throw new Error(`a home agent sent ${body.$case}`);
    }
  }

  fromPeer(engine: number, body: Body): void {
    const { peers } = this;
    checkFromPeer(body, this.size, peers.count, () => this.collectives.startedBy(peers.ranksOf(peers.self)[0]!));
    switch (body.$case) {
      case "reserveToken":
        return this.collectives.reserves.onToken(engine, body.reserveToken.sequence);
      case "pull":
        if (body.pull.source?.$case === "segment") this.oneSided.assertOwnRank(engine, body.pull.source.segment.origin);
        return this.transfers.onPull(engine, body.pull);
      case "abandon":
        return this.transfers.onAbandon(engine, body.abandon);
      case "rts":
        return this.pointToPoint.onRts(body.rts);
      case "fin":
        return this.pointToPoint.onFin(body.fin);
      case "remote":
        return this.oneSided.fromPeer(engine, body.remote);
      case "progressQuery":
        return this.progressQueries.onProgressQuery(engine, body.progressQuery);
      case "progressReply":
        return this.progressQueries.onReply(body.progressReply);
      case "formed":
        return;
      case "deriveStep":
        return this.subgroups.onStep(engine, body.deriveStep);
      case "departure":
        return this.depart(body.departure);
      case "end":
        if (body.end.error) return this.end(body.end);
        return this.engineLost(engine, "it no longer has the group", body.end.fromSequence);
      default:
        throw new Error(`an engine sent ${body.$case}`);
    }
  }

  engineLost(engine: number, reason: string, fromSequence = 0): void {
    this.lose(this.peers.ranksOf(engine), `with ${this.peers.describe(engine)}: ${reason}`, fromSequence);
  }

  /** Whether the group allows the idle link to that engine to close. Closing a link also closes its secondaries. */
  canCloseIdle({ agent, link }: Peer): boolean {
    const { peers } = this;
    const engine = peers.numberOf(agent.bootId);
    if (engine === undefined) return true;
    return !neighboursOf(peers.self, peers.count).includes(engine) && !(link!.secondaries!.used && peers.stripes > 1);
  }

  homeLost(home: Link, reason: string): void {
    const ranks = [...this.homes].filter(([, link]) => link === home).map(([rank]) => rank);
    if (ranks.length === 0) return;
    this.lose(ranks, `with the host's agent: ${reason}`, 0);
    for (const rank of ranks) this.detach(rank);
  }

  /** An unexpected error ends this group, and not the agent. */
  fault(thrown: unknown): void {
    const error = asOfframpError(thrown);
    if (error.code === "INTERNAL" && !this.ending)
      this.log.error({ group: this.peers.group, err: thrown }, "the engine failed");
    this.end({ error: toFailure(error), fromSequence: 0, progress: [] });
  }

  /**
   * A rank also hangs up when its host's agent dies. Wait briefly, so that the agent's death is reported as the cause.
   */
  private loseDirect(direct: DirectRank, rank: number): void {
    const loss = direct.lossOf(rank);
    const { closure } = direct.lane;
    if (closure && !closure.hungUp) return this.endFor(rank, loss);
    setTimeout(() => this.direct.has(direct.rank) && this.endFor(rank, loss), HOST_LOSS_GRACE_MS).unref();
  }

  private tell(home: Link, body: Body): void {
    home.send({ group: this.peers.group, body });
  }

  private planeFailed({ cause, message, peer, link }: Fault, rank: number | undefined): void {
    const { peers } = this;
    const onLane = [...this.direct.values()].find(({ lane }) => lane.id === link);
    if (onLane && (cause === "lost" || cause === "badAddress")) {
      const owner = rank ?? onLane.rank;
      return cause === "lost" ? this.loseDirect(onLane, owner) : this.endFor(owner, badAddress(owner, message));
    }
    if (cause === "lost" && peer) return this.engineLost(peers.numberOf(peer)!, message);
    // A worker thread may notice the host's death before the main thread does. Both must give the same error.
    if (cause === "lost") return this.lose(peers.ranksOf(peers.self), `with the host's agent: ${message}`, 0);
    if (cause === "refused" && rank !== undefined) {
      return this.fault(
        new OfframpError("PEER_LOST", `the engine of rank ${rank} cannot reach its memory`, { ranks: [rank] }),
      );
    }
    this.fault(cause === "exhausted" ? new OfframpError("RESOURCE_EXHAUSTED", message) : new Error(message));
  }

  private find(origin: Origin, length: number): Memory | Failure {
    const { source, offset } = origin;
    if (source?.$case === "rts") return this.pointToPoint.find(source.rts, offset, length);
    return this.oneSided.find(origin, length);
  }

  /** Only sends and receives get here: the data plane consumes the collectives of attached ranks. */
  private submit(home: Link, submit: Submit): void {
    const { rank, signature } = submit.args!;
    const isOwn = this.homes.get(rank) === home || this.direct.get(rank)?.lane === home;
    if (!isOwn || !isPointToPoint(signature!.collective)) {
      throw new Error("a call came for a rank that is not attached");
    }
    checkSubmit(submit);
    const call = new RankCall(this.peers.table, home, submit, signature!.collective === Collective.SEND, this.timeOut);
    if (call.sends) this.pointToPoint.send(call);
    else this.pointToPoint.receive(call);
  }

  private readonly timeOut = ({ args, submit: { timeoutMs, peer, tag }, sends }: RankCall): void => {
    const what = `${sends ? "send to" : "receive from"} ${peer === undefined ? "any rank" : `rank ${peer}`}`;
    const message = `rank ${args.rank} waited ${timeoutMs} ms to ${what} with tag ${tag}`;
    const error = { code: ErrorCode.TIMED_OUT, message, ranks: peer === undefined ? [] : [peer] };
    this.end({ error, fromSequence: 0, progress: [] });
  };

  private queryProgress(call: Overdue): void {
    if (this.overdue.push(call) > 1) return;
    void this.progressQueries.collect().then((progress) => {
      const pending = new Set(this.collectives.pending().map(({ sequence }) => sequence));
      const late = this.overdue.splice(0).find(({ sequence }) => pending.has(sequence));
      if (!late) return;
      const message = `rank ${late.rank} waited ${late.timeoutMs} ms for call ${late.sequence}`;
      const error = { code: ErrorCode.TIMED_OUT, message, ranks: notStarted(late.sequence, progress, this.size) };
      this.end({ error, fromSequence: 0, progress });
    });
  }

  private async inspect(home: Link, rank: number): Promise<void> {
    this.report(rank);
    const [oldest] = this.collectives.pending();
    const absent = oldest ? notStarted(oldest.sequence, await this.progressQueries.collect(), this.size) : [];
    const awaitedRanks = [...absent, ...this.pointToPoint.awaitedRanks(), ...this.subgroups.awaitedRanks()];
    const inspection = { rank, awaitedRanks, awaitedLinks: this.collectives.awaited() };
    this.tell(home, { $case: "inspection", inspection });
  }

  private report(rank: number): void {
    const directCalls = this.direct.get(rank)?.report();
    if (directCalls) this.tell(this.homes.get(rank)!, { $case: "directCalls", directCalls });
  }

  private detach(rank: number): void {
    const direct = this.direct.get(rank);
    if (direct?.busy) this.endFor(rank, leftWithCallsPending(rank));
    this.direct.delete(rank);
    direct?.dismiss();
    if (!this.homes.delete(rank)) return;
    this.collectives.attachRank(rank);
    this.oneSided.detach(rank);
    this.subgroups.onDetach(rank);
    const fromSequence = this.collectives.startedBy(rank);
    if (this.ending) this.end({ ...this.ending, fromSequence });
    else this.depart({ ranks: [rank], fromSequence });
    this.disposeIfDone();
  }

  /** The engine keeps the group until all ranks have left, to forward updates and to answer sends to its own ranks. */
  private depart({ ranks: all, fromSequence }: Departure): void {
    const ranks = all.filter((rank) => !this.departed.has(rank));
    if (ranks.length === 0 || this.ending) return;
    for (const rank of ranks) this.departed.add(rank);
    this.gossip.departure({ ranks, fromSequence });
    const message = `${nameRanks(ranks)} left the group without starting call ${fromSequence}`;
    this.collectives.cutOff(fromSequence, () => ({ code: ErrorCode.PEER_LOST, message, ranks }));
    this.pointToPoint.onDeparture();
    this.oneSided.onDeparture();
    this.disposeIfDone();
  }

  private lose(ranks: readonly number[], how: string, fromSequence: number): void {
    const error = { code: ErrorCode.PEER_LOST, message: `lost ${nameRanks(ranks)} ${how}`, ranks: [...ranks] };
    this.end({ error, fromSequence, progress: [] });
  }

  /** Fails the calls from `end.fromSequence` on, and tells the other engines and the ranks' home agents. */
  private end(end: End): void {
    const first = !this.ending;
    const loss = this.oneSided.noteLoss(end.error!);
    // A later loss only updates the ranks' health.
    if (this.ending && end.fromSequence >= this.ending.fromSequence) {
      return void (loss && this.gossip.furtherLoss(end));
    }
    this.ending = { ...(this.ending ?? end), fromSequence: end.fromSequence };
    this.gossip.end(end);
    if (first) {
      const error = withNodes(this.peers.table, withProgress(end.error!, end.error!.ranks, end));
      const notice = { ...end, error, progress: [] };
      for (const rank of loggedRanks(this.homes.keys(), error)) this.report(rank);
      for (const home of new Set(this.homes.values())) this.tell(home, { $case: "end", end: notice });
      this.pointToPoint.close(notice.error);
      this.oneSided.end(notice.error);
      this.transfers.end(this.oneSided.ending!);
    }
    this.collectives.cutOff(end.fromSequence, (sequence) => errorForCall(end, sequence, this.size));
    this.subgroups.cutOff(end.fromSequence, this.ending.error!);
    this.disposeIfDone();
  }

  private disposeIfDone(): void {
    if (this.homes.size > 0 || this.disposed) return;
    const everyoneLeft = this.departed.size === this.size;
    // A refused call is answered early, but the other engines still need this engine in the call's agreement round.
    if (!everyoneLeft && (!this.ending || this.collectives.pending().length > 0)) return;
    const error: Failure = { code: ErrorCode.PEER_LOST, message: "every rank has left", ranks: [] };
    this.disposed = true;
    this.collectives.close(error);
    this.pointToPoint.close(error);
    this.oneSided.end(error);
    this.transfers.end(error);
    this.subgroups.cutOff(0, this.ending?.error ?? error);
    this.gossip.flush();
    this.owner.disposed();
  }
}
