// The life of one group at one engine: who is attached, who has gone, and how it ends.
import { Collective, ErrorCode, Side, type Failure } from "../../proto/api.js";
import { isPointToPoint, nameOf } from "../../proto/elements.js";
import { asOfframpError, nameRanks, toFailure } from "../../proto/errors.js";
import type { Departure, End, Submit } from "../../proto/internal.js";
import type { Peer } from "../links/fabric.js";
import type { Link } from "../links/link.js";
import type { SegmentStore } from "../memory/store.js";
import type { Log } from "../platform/log.js";
import { checkFromPeer, checkSubmit } from "./checks.js";
import { Collectives } from "./collectives.js";
import { Executor } from "./executor.js";
import { Mailbox } from "./mailbox.js";
import { OneSidedGroup } from "./one-sided/one-sided.js";
import { neighboursOf, type Body, type GroupPeers } from "./peers.js";
import { RankCall } from "./rank-call.js";
import { RollCalls, absentFrom } from "./roll-call.js";
import { Striping } from "./stripes/striping.js";
import type { Workers } from "./stripes/workers.js";
import { Transfers } from "./transfers.js";

export class EngineGroup {
  /** The link to each attached rank's home agent. */
  private readonly homes = new Map<number, Link>();
  private readonly departed = new Set<number>();
  private readonly transfers: Transfers;
  private readonly executor: Executor;
  private readonly striping: Striping;
  private readonly collectives: Collectives;
  private readonly mailbox: Mailbox;
  private readonly oneSided: OneSidedGroup;
  private readonly rollCalls: RollCalls;
  private readonly size: number;
  private ending: End | undefined;
  /** Calls that time out together share one roll call. */
  private overdue: RankCall[] = [];

  constructor(
    readonly peers: GroupPeers,
    workers: Workers,
    private readonly log: Log,
    private readonly onDisposed: () => void,
    store?: SegmentStore,
  ) {
    const executor = (): Executor => new Executor(peers.tuning, this.transfers, (error) => this.fault(error));
    this.size = peers.layout.engineOf.length;
    this.transfers = new Transfers(peers, (error) => this.fault(error));
    this.executor = executor();
    this.striping = new Striping(peers, workers, this);
    this.collectives = new Collectives(peers, this.executor, this.striping, () => this.disposeIfDone());
    this.mailbox = new Mailbox(peers, { outbound: executor(), inbound: executor() }, this.departed);
    const onDpu = peers.table.agents[peers.table.seats[peers.ranksOf(peers.self)[0]!]!.engine]!.side === Side.DPU;
    this.oneSided = new OneSidedGroup(peers, onDpu ? store : undefined, this.departed, (error) => this.fault(error));
    this.rollCalls = new RollCalls(peers, () => this.collectives.attendance());
  }

  /** Answers once the neighbours are connected, so that a broken fabric fails the join and not the first call. */
  async attach(home: Link, rank: number): Promise<void> {
    this.homes.set(rank, home);
    this.oneSided.attach(rank, home);
    await this.peers.connect();
    this.tell(home, { $case: "attached", attached: { rank, error: this.ending?.error } });
  }

  fromHome(home: Link, body: Body): void {
    switch (body.$case) {
      case "submit":
        return this.submit(home, body.submit);
      case "task":
        if (this.homes.get(body.task.rank) !== home) throw new Error("a task came for a rank that is not attached");
        return this.oneSided.onTask(body.task);
      case "end":
        if (!body.end.error) throw new Error("a home agent ended the group without a cause");
        return this.end(body.end);
      case "detach":
        return void (this.homes.get(body.detach.rank) === home && this.detach(body.detach.rank));
      case "inspect":
        return void this.inspect(home, body.inspect.rank);
      default:
        throw new Error(`a home agent sent ${body.$case}`);
    }
  }

  fromPeer(engine: number, body: Body): void {
    const { peers } = this;
    checkFromPeer(body, this.size, peers.count, this.collectives.startedBy(peers.ranksOf(peers.self)[0]!));
    switch (body.$case) {
      case "credit":
        return this.transfers.onCredit(engine, body.credit);
      case "delivery":
        return this.transfers.onDelivery(engine, body.delivery);
      case "round":
        return this.collectives.onRound(body.round);
      case "offer":
        return this.mailbox.onOffer(body.offer);
      case "match":
        return this.mailbox.onMatch(engine, body.match);
      case "receipt":
        return this.mailbox.onReceipt(body.receipt);
      case "remote":
        return this.oneSided.fromPeer(engine, body.remote);
      case "rollCall":
        return this.rollCalls.onRollCall(engine, body.rollCall);
      case "rollAnswer":
        return this.rollCalls.onAnswer(body.rollAnswer);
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

  /** Whether it can do without the idle link to that engine. Branches close with their trunk, unasked. */
  spare(peer: Peer, branched: boolean): boolean {
    const { peers } = this;
    const engine = peers.numberOf(peer);
    if (engine === undefined) return true;
    if (neighboursOf(peers.self, peers.count).includes(engine) || (branched && peers.stripes > 1)) return false;
    this.transfers.withdrawFrom(engine, peer.link!);
    return true;
  }

  homeLost(home: Link, reason: string): void {
    const ranks = [...this.homes].filter(([, link]) => link === home).map(([rank]) => rank);
    if (ranks.length === 0) return;
    this.lose(ranks, `with the host's agent: ${reason}`, 0);
    for (const rank of ranks) this.detach(rank);
  }

  /** Something that should not happen costs this group, and not the agent. */
  fault(thrown: unknown): void {
    const error = asOfframpError(thrown);
    if (error.code === "INTERNAL") this.log.error({ group: this.peers.group, err: thrown }, "the engine failed");
    this.end({ error: toFailure(error), fromSequence: 0, attendance: [] });
  }

  private tell(home: Link, body: Body): void {
    home.send({ group: this.peers.group, body });
  }

  private submit(home: Link, submit: Submit): void {
    if (this.homes.get(submit.claim!.rank) !== home) throw new Error("a call came for a rank that is not attached");
    checkSubmit(submit);
    const call = new RankCall(this.peers.group, home, submit, this.timeOut);
    const collective = call.claim.signature?.collective;
    if (collective === Collective.SEND) this.mailbox.send(call);
    else if (collective === Collective.RECEIVE) this.mailbox.receive(call);
    else this.collectives.submit(call);
  }

  private readonly timeOut = (call: RankCall): void => {
    const { timeoutMs, peer, tag } = call.submit;
    const { rank, signature } = call.claim;
    const collective = signature?.collective ?? Collective.UNSPECIFIED;
    if (isPointToPoint(collective)) {
      const other = `${collective === Collective.SEND ? "to" : "from"} ${peer === undefined ? "any rank" : `rank ${peer}`}`;
      const message = `rank ${rank} waited ${timeoutMs} ms to ${nameOf(Collective, collective)} ${other} with tag ${tag}`;
      const error = { code: ErrorCode.TIMED_OUT, message, ranks: peer === undefined ? [] : [peer] };
      return this.end({ error, fromSequence: 0, attendance: [] });
    }
    if (this.overdue.push(call) > 1) return;
    void this.rollCalls.take().then((attendance) => {
      const late = this.overdue.splice(0).find(({ pending }) => pending);
      if (!late) return;
      const { sequence, timeoutMs } = late.submit;
      const message = `rank ${late.claim.rank} waited ${timeoutMs} ms for call ${sequence}`;
      const error = { code: ErrorCode.TIMED_OUT, message, ranks: absentFrom(sequence, attendance, this.size) };
      this.end({ error, fromSequence: 0, attendance });
    });
  };

  private async inspect(home: Link, rank: number): Promise<void> {
    const sequence = this.collectives.oldestPending();
    const absent = sequence === undefined ? [] : absentFrom(sequence, await this.rollCalls.take(), this.size);
    const engine = sequence === undefined ? undefined : this.collectives.awaitedEngine(sequence);
    const links = this.ending
      ? []
      : [...this.transfers.awaited((at) => this.peers.describe(at)), ...this.striping.awaited()];
    if (engine !== undefined) links.push(`agreement from ${this.peers.describe(engine)}`);
    const inspection = { rank, awaitedRanks: [...absent, ...this.mailbox.awaitedRanks()], awaitedLinks: links };
    this.tell(home, { $case: "inspection", inspection });
  }

  private detach(rank: number): void {
    if (!this.homes.delete(rank)) return;
    this.oneSided.detach(rank);
    const fromSequence = this.collectives.startedBy(rank);
    if (this.ending) this.end({ ...this.ending, fromSequence });
    else this.depart({ ranks: [rank], fromSequence });
    this.disposeIfDone();
  }

  /** The engine outlasts its own ranks until all have left, to pass news on and to answer sends to them. */
  private depart({ ranks: all, fromSequence }: Departure): void {
    const ranks = all.filter((rank) => !this.departed.has(rank));
    if (ranks.length === 0 || this.ending) return;
    for (const rank of ranks) this.departed.add(rank);
    this.peers.spread({ $case: "departure", departure: { ranks, fromSequence } });
    const message = `${nameRanks(ranks)} left the group without starting call ${fromSequence}`;
    this.collectives.cutOff(fromSequence, () => ({ code: ErrorCode.PEER_LOST, message, ranks }));
    this.mailbox.onDeparture();
    this.oneSided.onDeparture();
    this.disposeIfDone();
  }

  private lose(ranks: readonly number[], how: string, fromSequence: number): void {
    const error = { code: ErrorCode.PEER_LOST, message: `lost ${nameRanks(ranks)} ${how}`, ranks: [...ranks] };
    this.end({ error, fromSequence, attendance: [] });
  }

  private end(end: End): void {
    const first = !this.ending;
    const loss = this.oneSided.noteLoss(end.error!);
    // A further loss changes nothing but the ranks' health.
    if (this.ending && end.fromSequence >= this.ending.fromSequence) {
      return void (loss && this.peers.spread({ $case: "end", end }));
    }
    this.ending = { ...(this.ending ?? end), fromSequence: end.fromSequence };
    this.peers.spread({ $case: "end", end });
    if (first) {
      const news = { ...end, error: withAbsentees(end.error!, end.error!.ranks, end), attendance: [] };
      for (const home of new Set(this.homes.values())) this.tell(home, { $case: "end", end: news });
      this.mailbox.close(news.error);
      this.oneSided.end(news.error);
    }
    this.collectives.cutOff(end.fromSequence, (sequence) => this.blame(end, sequence));
    this.disposeIfDone();
  }

  /** After a timeout, each call names its own absentees, or else those of the call that timed out. */
  private blame(end: End, sequence: number): Failure {
    if (end.attendance.length === 0) return end.error!;
    const waiting = end.attendance.some(({ started }) => started > sequence);
    const absent = waiting ? absentFrom(sequence, end.attendance, this.size) : [];
    return withAbsentees(end.error!, absent.length > 0 ? absent : end.error!.ranks, end);
  }

  private disposeIfDone(): void {
    if (this.homes.size > 0) return;
    const everyoneLeft = this.departed.size === this.size;
    // A refused call is answered early, but other engines still need this one to agree on it.
    if (!everyoneLeft && (!this.ending || this.collectives.oldestPending() !== undefined)) return;
    const error: Failure = { code: ErrorCode.PEER_LOST, message: "every rank has left", ranks: [] };
    this.collectives.cutOff(0, () => error);
    this.mailbox.close(error);
    this.oneSided.close(error);
    this.executor.close();
    this.striping.close();
    this.onDisposed();
  }
}

function withAbsentees(error: Failure, ranks: number[], { attendance }: End): Failure {
  if (attendance.length === 0) return error;
  const answered = new Set(attendance.map(({ rank }) => rank));
  const absent = ranks.filter((rank) => answered.has(rank));
  const unheard = ranks.filter((rank) => !answered.has(rank));
  const findings = [
    ...(absent.length > 0 ? [`${nameRanks(absent)} never started it`] : []),
    ...(unheard.length > 0 ? [`no engine answered for ${nameRanks(unheard)}`] : []),
  ];
  const who = findings.join(", and ") || "every rank had started it, so raise timeoutMs";
  return { ...error, message: `${error.message}: ${who}`, ranks };
}
