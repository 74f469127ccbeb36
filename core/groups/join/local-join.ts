// The ranks at one agent that are joining one group. They share one stream to the rendezvous.
import type { GroupRecord } from "../../../common/api.js";
import { OfframpError, asOfframpError, fromFailure, invalid, nameRanks, toFailure } from "../../../common/errors.js";
import type { Agent, JoinTerms, TableDelivery, Table } from "../../../common/agents/internal.js";
import { fromBitmap } from "../../../common/ranks.js";
import { checkTable } from "../../engine/checks.js";
import { describeAgent } from "../../engine/peers.js";
import { Numbering, sizeOf, withNodes } from "../../engine/table.js";
import { Throttle } from "../clock.js";
import type { EnginePort } from "../engine-port.js";
import type { NewMember, LocalGroups } from "../local-group.js";
import type { Membership } from "../membership.js";
import type { Network } from "../network.js";
import { recordOfJoin } from "../records.js";
import { dial, unexpected, type Dialled, type Response } from "../stream.js";
import { subtrees } from "./tree.js";

/** Ranks that arrive within this interval are sent to the rendezvous in one batch. */
const BATCH_MS = 50;

export interface JoiningRank extends NewMember {
  readonly size: number;
  readonly timeoutMs: number;
  /** Exactly one of `resolve` and `reject` is called. */
  resolve(member: Membership): void;
  reject(error: OfframpError): void;
}

export interface LocalJoinOwner {
  readonly network: Network;
  readonly groups: LocalGroups;
  /** After this, later ranks start a new LocalJoin. */
  stopAccepting(): void;
  /** Moves a rank that arrived too late for the table to the next join of the same name. */
  moveToNextJoin(joiner: JoiningRank): void;
  over(): void;
}

export class LocalJoin {
  /** The ranks that await an answer, each with its membership once it has one. */
  readonly waiting = new Map<JoiningRank, Membership | undefined>();
  /** The ranks that have been sent to the rendezvous, in order. */
  private readonly sent: JoiningRank[] = [];
  private readonly unsent = new Set<JoiningRank>();
  private readonly batching: Throttle;
  private readonly stream: Dialled;
  private awaited: Uint8Array = new Uint8Array();
  private table: Table | undefined;
  private over = false;

  constructor(
    private readonly terms: JoinTerms,
    rendezvous: string,
    private readonly owner: LocalJoinOwner,
  ) {
    const peer = `the rendezvous at ${rendezvous}`;
    this.batching = new Throttle(owner.network.clock, BATCH_MS, () => this.sendBatch());
    this.stream = dial(
      owner.network,
      [rendezvous, peer],
      { $case: "join", join: terms },
      {
        message: (body) => this.onMessage(body),
        closed: (error) => this.finish(error ?? new OfframpError("UNAVAILABLE", `${peer} hung up`)),
      },
    );
  }

  get hasTable(): boolean {
    return this.table !== undefined;
  }

  add(joiner: JoiningRank): void {
    this.waiting.set(joiner, undefined);
    this.unsent.add(joiner);
    this.batching.want();
  }

  /** Takes ranks out of the join. If the rendezvous already knows of them, the join fails on every rank. */
  withdraw(joiners: readonly JoiningRank[], cause: OfframpError): void {
    const known = joiners.filter((joiner) => !this.unsent.delete(joiner)).map(({ rank }) => rank);
    if (known.length > 0) {
      const who = `${nameRanks(known)} on ${this.owner.network.self().node}`;
      const message = `cannot form group ${JSON.stringify(this.terms.name)}: lost ${who} while joining`;
      this.reportFailure(new OfframpError("PEER_LOST", message, { ranks: known }));
    }
    for (const joiner of joiners) this.reject(joiner, cause);
    if (this.waiting.size === 0) this.finish(cause);
  }

  acceptTable({ table, recipients: [own, ...below] }: TableDelivery): void {
    checkTable(table);
    const included = this.sent.slice(0, own?.count ?? 0);
    const fits =
      included.every(({ size }) => size === sizeOf(table)) && below.every(({ agent }) => table.agents[agent]);
    if (this.table || included.length === 0 || !fits) throw invalid("the table is not of this join");
    this.table = table;
    this.owner.stopAccepting();
    this.batching.stop();
    for (const recipients of subtrees(below)) this.forward(table.agents[recipients[0]!.agent]!, { table, recipients });
    for (const late of [...this.sent.slice(included.length), ...this.unsent]) {
      if (this.waiting.delete(late)) this.owner.moveToNextJoin(late);
    }
    void this.attach(table);
  }

  record(): GroupRecord {
    const joiners = [...this.waiting.keys()];
    return recordOfJoin(joiners, joiners[0]!.size, fromBitmap(this.awaited, joiners[0]!.size));
  }

  private sendBatch(): void {
    const fresh = [...this.unsent];
    if (fresh.length === 0) return;
    this.unsent.clear();
    this.sent.push(...fresh);
    const engines = new Numbering<EnginePort, Agent>();
    const ranks = fresh.map(({ rank, size, port }) => ({
      rank,
      size,
      engine: engines.numberOf(port, port.agent),
    }));
    const timeoutMs = Math.min(...fresh.map(({ timeoutMs }) => timeoutMs));
    this.stream.send({ $case: "rankBatch", rankBatch: { ranks, engines: engines.values, timeoutMs } });
  }

  private onMessage(body: Response): void {
    if (body.$case === "awaited") this.awaited = body.awaited.ranks;
    else if (body.$case === "delivery") this.acceptTable(body.delivery);
    else if (body.$case === "failure") this.finish(fromFailure(body.failure));
    else if (body.$case === "go" && this.table) this.finish();
    else throw unexpected(body);
  }

  private forward(agent: Agent, delivery: TableDelivery): void {
    const peer = `${describeAgent(agent)} at ${agent.address}`;
    dial(
      this.owner.network,
      [agent, peer],
      { $case: "delivery", delivery },
      {
        message: () => {},
        closed: (error) => error && this.reportFailure(error),
      },
    );
  }

  private async attach(table: Table): Promise<void> {
    const joiners = [...this.waiting.keys()];
    if (joiners.length === 0) return this.finish();
    const group = this.owner.groups.open(table.id, () => table);
    const members = joiners.map((joiner) => group.add(joiner));
    joiners.forEach((joiner, index) => this.waiting.set(joiner, members[index]));
    const errors = await group.attach(members);
    const error = errors.find((one) => one !== undefined);
    if (this.over) return;
    if (!error) return this.stream.send({ $case: "ready", ready: {} });
    // Report the real cause. If these ranks just withdrew, the other ranks would blame them.
    if (error.ranks.length > 0) return this.reportFailure(fromFailure(withNodes(table, error)));
    this.withdraw(
      joiners.filter((joiner, index) => errors[index] && this.waiting.has(joiner)),
      fromFailure(error),
    );
  }

  /** The rendezvous answers by failing the join on every rank. */
  private reportFailure(error: OfframpError): void {
    this.owner.stopAccepting();
    this.stream.send({ $case: "failure", failure: toFailure(error) });
  }

  private reject(joiner: JoiningRank, error: OfframpError): void {
    const { rank } = joiner;
    const blame = (): OfframpError =>
      new OfframpError("PEER_LOST", `rank ${rank} could not join: ${error.message}`, { ranks: [rank] });
    // Other ranks may already have the group, so leave it with a cause. Keep the blame if the error names a rank.
    void this.waiting.get(joiner)?.leave(error.ranks.length > 0 ? error : blame());
    if (this.waiting.delete(joiner)) joiner.reject(asOfframpError(error));
  }

  private finish(error?: OfframpError): void {
    if (this.over) return;
    this.over = true;
    this.batching.stop();
    this.stream.close();
    this.owner.stopAccepting();
    this.owner.over();
    if (error) return this.waiting.forEach((_, joiner) => this.reject(joiner, error));
    this.owner.groups.find(this.table!.id)?.formed([...this.waiting.values()] as Membership[]);
    for (const [joiner, member] of this.waiting) joiner.resolve(member!);
    this.waiting.clear();
  }
}
