// One group's sends and receives at one engine. This is MPI's rendezvous protocol: the sender's engine sends an RTS, the
// receiver's matches it and fetches the bytes, and a FIN ends the send. No staging is taken before the match, so a send
// that nobody receives holds up nothing else.
import { DataType, type Failure } from "../../common/api.js";
import { elementBytes } from "../../common/calls/datatypes.js";
import { nameOf } from "../../common/names.js";
import { OfframpError, fromFailure, nameRanks, toFailure } from "../../common/errors.js";
import type { Rts, Fin } from "../../common/agents/internal.js";
import { assertFrame } from "./checks.js";
import { GONE, Memory } from "./memory.js";
import type { Transfers } from "./transfers.js";
import type { GroupPeers } from "./peers.js";
import type { RankCall } from "./rank-call.js";

const ALGORITHM = "point-to-point";

const accepts = ({ args, submit }: RankCall, rts: Rts): boolean =>
  args.rank === rts.receiver && submit.tag === rts.tag && (submit.peer ?? rts.sender) === rts.sender;

const bytesOf = ({ count, type }: { count: number; type: DataType }): number => count * elementBytes(type);

const gone = (ranks: number[]): Failure =>
  toFailure(new OfframpError("PEER_LOST", `${nameRanks(ranks)} left the group`, { ranks }));

/** Removes and returns the oldest item that fits. */
function take<Item>(items: Set<Item> | undefined, fits: (item: Item) => boolean): Item | undefined {
  for (const item of items ?? []) if (fits(item) && items!.delete(item)) return item;
  return undefined;
}

interface Inbox {
  readonly unmatchedSends: Set<Rts>;
  readonly receives: Set<RankCall>;
}

export class PointToPoint {
  private sendCount = 0;
  /** Sends that await their FIN, by RTS id. */
  private readonly sends = new Map<number, RankCall>();
  /** Unmatched sends and receives, by receiving rank. Inboxes are created on demand, as most ranks need none. */
  private readonly inboxes = new Map<number, Inbox>();
  private readonly receiving = new Set<RankCall>();
  private error: Failure | undefined;

  constructor(
    private readonly peers: GroupPeers,
    private readonly transfers: Transfers,
    private readonly departed: ReadonlySet<number>,
    /** Must end the group. */
    private readonly failed: (error: unknown) => void,
  ) {}

  send(call: RankCall): void {
    if (this.error) return call.fail(this.error);
    const { rank: sender, signature } = call.args;
    const { type, count } = signature!;
    const id = this.sendCount++ * this.peers.count + this.peers.self;
    const rts = { id, sender, receiver: call.submit.peer!, tag: call.submit.tag, type, count, data: call.framed };
    this.sends.set(id, call);
    if (this.isOwn(rts.receiver)) this.onRts(rts);
    else this.peers.send(this.engineOf(rts.receiver), { $case: "rts", rts });
  }

  receive(call: RankCall): void {
    if (this.error) return call.fail(this.error);
    const { unmatchedSends, receives } = this.inboxOf(call.args.rank);
    const rts = take(unmatchedSends, (rts) => accepts(call, rts));
    if (rts) return this.deliver(rts, call);
    if (!this.failIfSenderLeft(call)) receives.add(call);
  }

  onRts(rts: Rts): void {
    if (this.error) return;
    if (this.departed.has(rts.receiver)) return this.acknowledge(rts, gone([rts.receiver]));
    const { unmatchedSends, receives } = this.inboxOf(rts.receiver);
    const call = take(receives, (call) => accepts(call, rts));
    if (call) this.deliver(rts, call);
    else unmatchedSends.add(rts);
  }

  /** Returns the payload of an RTS, for the engine that has matched it. */
  find(id: number, offset: number, length: number): Memory | Failure {
    const memory = this.sends.get(id)?.memory;
    return memory && offset + length <= memory.length ? memory.slice(offset, length) : (this.error ?? GONE);
  }

  onFin({ id, error }: Fin): void {
    this.sends.get(id)?.complete({ error, algorithm: ALGORITHM });
    this.sends.delete(id);
  }

  /** Only the receiver's engine fails a send, because a Departure may overtake the FIN of a send that succeeded. */
  onDeparture(): void {
    for (const [rank, { unmatchedSends, receives }] of this.inboxes) {
      for (const call of receives) if (this.failIfSenderLeft(call)) receives.delete(call);
      if (!this.departed.has(rank)) continue;
      for (const rts of unmatchedSends) this.acknowledge(rts, gone([rank]));
      unmatchedSends.clear();
    }
  }

  /** The ranks whose send or receive a rank here is waiting for. */
  awaitedRanks(): number[] {
    return this.pending().flatMap(({ submit }) => submit.peer ?? []);
  }

  close(error: Failure): void {
    this.error ??= error;
    for (const call of this.pending()) call.fail(error);
    this.sends.clear();
    this.receiving.clear();
    this.inboxes.clear();
  }

  private pending(): RankCall[] {
    const unmatched = [...this.inboxes.values()].flatMap(({ receives }) => [...receives]);
    return [...this.sends.values(), ...unmatched, ...this.receiving];
  }

  private isOwn(rank: number): boolean {
    return this.engineOf(rank) === this.peers.self;
  }

  private inboxOf(rank: number): Inbox {
    assertFrame(this.isOwn(rank), "an RTS to another engine's rank");
    if (!this.inboxes.has(rank)) this.inboxes.set(rank, { unmatchedSends: new Set(), receives: new Set() });
    return this.inboxes.get(rank)!;
  }

  private engineOf(rank: number): number {
    return this.peers.layout.engineOf[rank]!;
  }

  private failIfSenderLeft(call: RankCall): boolean {
    const { departed } = this;
    const { peer } = call.submit;
    const alone = departed.size > 0 && departed.size === this.peers.layout.engineOf.length - 1;
    const senderLeft = peer === undefined ? alone : departed.has(peer);
    if (senderLeft) call.fail(gone(peer === undefined ? [...departed] : [peer]));
    return senderLeft;
  }

  private acknowledge({ id, sender }: Rts, error?: Failure): void {
    if (this.isOwn(sender)) this.onFin({ id, error });
    else this.peers.send(this.engineOf(sender), { $case: "fin", fin: { id, error } });
  }

  private deliver(rts: Rts, call: RankCall): void {
    const { id, sender, receiver, data } = rts;
    const signature = call.args.signature!;
    const length = bytesOf(rts);
    const finish = (error?: Failure): void => {
      this.receiving.delete(call);
      this.acknowledge(rts, error);
      // The length of a refused RTS may be too large to encode.
      call.complete({ error, algorithm: ALGORITHM, sender, length: error ? 0 : length });
    };
    if (rts.type !== signature.type || rts.count > signature.count) {
      const what = ({ count, type }: { count: number; type: DataType }): string =>
        `${count} of ${nameOf(DataType, type)}`;
      const message = `rank ${sender} sends ${what(rts)} to rank ${receiver}, which has room for ${what(signature)}`;
      return finish(toFailure(new OfframpError("MISMATCH", message, { ranks: [sender, receiver] })));
    }
    if (length > call.memory.length || (data && data.length !== length)) {
      this.receiving.add(call);
      throw new RangeError("a frame held too few bytes, or too many");
    }
    if (data && call.framed) {
      call.framed.set(data);
      return finish();
    }
    const from = data ? new Memory(data) : { rank: sender, offset: 0, source: { $case: "rts", rts: id } as const };
    this.receiving.add(call);
    this.transfers.run(`${sender}>${receiver}`, [{ from, into: call.memory.slice(0, length) }], (error) => {
      if (this.error) return;
      if (error) this.failed(fromFailure(error));
      else finish();
    });
  }
}
