import { Collective, type CallResult as WireResult, type Joined } from "../../common/api.js";
import { elementBytes } from "../../common/calls/datatypes.js";
import type { OfframpError } from "../../common/errors.js";
import { MAX_TEXT_LENGTH } from "../../common/limits.js";
import { unpack } from "../../common/ranks.js";
import { flag, integer, readArguments, timeoutOf, type AnyOptions, type Arguments } from "./arguments.js";
import { checkNotFired, resultOf, sideOf, type Calls, type Connection } from "./calls.js";
import { Collectives, type CollectiveOptions } from "./gen/collectives.js";
import { Channel } from "./one-sided/channel.js";
import { OneSided } from "./one-sided/one-sided.js";
import type { Health, Local, PassiveMessage, Queue, Remote, Segment, SegmentOptions } from "./one-sided/types.js";
import { Plans } from "./plans.js";
import { expect, type Answer } from "./session.js";
import type { CallResult, Member, Plan, ReceiveOptions, ReceiveResult } from "./types.js";
import type { SendOptions, ShrinkOptions, TypedArray, WaitOptions } from "./types.js";

/**
 * One rank's membership of a group. Collectives match across ranks by the order in which they are started, are under
 * way when the method returns, and report every failure by rejecting. docs/clients/api.md gives the buffers of each.
 *
 * A call keeps its arrays' memory until it settles. If an array is transferred or shrunk meanwhile, or its WebAssembly
 * memory grows, the call fails with INVALID_ARGUMENT on this rank. The array's new owner then sees undefined contents.
 *
 * Sends and receives are not ordered against collectives. One that is refused fails on its own rank only.
 */
export class Group extends Collectives implements AsyncDisposable {
  readonly rank: number;
  readonly size: number;
  /** Why its calls go through its host's agent. Undefined if they go straight to its DPU. */
  readonly whyNotDirect: string | undefined;
  readonly #connection: Connection;
  readonly #calls: Calls;
  readonly #plans: Plans;
  readonly #oneSided: OneSided;
  readonly #joined: Joined;
  #members: readonly Member[] | undefined;
  #leaving: Promise<void> | undefined;

  /** @internal */
  constructor(connection: Connection, id: number, joined: Joined) {
    super((collective, buffer, options) => this.#call(collective, buffer, options, resultOf));
    const { rank, members, memberIndexes } = (this.#joined = joined);
    this.rank = rank;
    this.size = memberIndexes.length / 2 || members.length;
    this.#connection = connection;
    this.#calls = connection.callsOf({ group: id, rank, size: this.size });
    this.whyNotDirect = this.#calls.whyNotDirect;
    this.#plans = new Plans(this.#calls, connection.memory);
    this.#oneSided = new OneSided(new Channel(connection, this.#calls, rank, this.size));
    connection.groups.add(this);
  }

  /** Indexed by rank. */
  get members(): readonly Member[] {
    if (this.#members) return this.#members;
    const { members, memberIndexes } = this.#joined;
    const indexes = unpack(memberIndexes);
    return (this.#members = Array.from({ length: this.size }, (_, rank) => {
      const { node, side, executedOn, partners } = members[indexes[rank] ?? rank]!;
      return { rank, node, side: sideOf(side), executedOn: sideOf(executedOn), partners };
    }));
  }

  /** Resolves once the message has been received, whatever its size. */
  send(buffer: TypedArray, options: SendOptions): Promise<CallResult> {
    return this.#call(Collective.SEND, buffer, options, resultOf);
  }

  /**
   * Takes the oldest message with that tag. Messages from one rank with one tag keep their order. A message may be
   * shorter than the buffer. One that is longer, or of another type, fails both ends with MISMATCH.
   */
  receive(buffer: TypedArray, options?: ReceiveOptions): Promise<ReceiveResult> {
    return this.#call(Collective.RECEIVE, buffer, options, (result, width) => {
      return { ...resultOf(result), from: result.sender, count: result.length / width };
    });
  }

  /** Checks a collective once, to be started later. No other rank takes part in planning. */
  plan<Name extends keyof CollectiveOptions>(
    name: Name,
    buffer: TypedArray,
    options?: Omit<CollectiveOptions[Name], "signal">,
  ): Promise<Plan> {
    return new Promise((resolve) => resolve(this.#plans.add(name, buffer, options)));
  }

  /** Makes a segment that no other rank can reach until it is registered. See docs/clients/one-sided.md. */
  allocateSegment(id: number, options: SegmentOptions): Promise<Segment> {
    return this.#oneSided.segments.allocate(id, options);
  }

  /** Makes a segment that every rank can reach, and resolves once each has made its own with that number. */
  createSegment(id: number, options: SegmentOptions & WaitOptions): Promise<Segment> {
    return this.#oneSided.segments.create(id, options);
  }

  /** One of this rank's 16 queues, on which it posts writes, reads and notifications. */
  queue(id = 0): Queue {
    return this.#oneSided.queue(id);
  }

  /** Adds to an unsigned 64-bit word of any rank's segment, and resolves with what it held before. */
  fetchAdd(word: Remote, value: bigint | number): Promise<bigint> {
    return this.#oneSided.atomic(word, value);
  }

  /** Stores `value` in the word if it holds `expected`, and resolves with what it held before. */
  compareSwap(word: Remote, expected: bigint | number, value: bigint | number): Promise<bigint> {
    return this.#oneSided.atomic(word, value, { expected });
  }

  /** Resolves once that rank has received the message. After TIMED_OUT it has not been sent, and the group goes on. */
  passiveSend(message: Local, options: WaitOptions & { to: number }): Promise<void> {
    return this.#oneSided.send(message, options);
  }

  /** Takes the oldest passive message from any rank, which may be shorter than `room`. */
  passiveReceive(room: Local, options: WaitOptions = {}): Promise<PassiveMessage> {
    return this.#oneSided.receive(room, options);
  }

  /** The health of each rank, as far as this rank knows. It works after the group has ended. */
  health(): Promise<Health[]> {
    return this.#oneSided.health();
  }

  /**
   * A collective. Ranks of one color form a new group, ordered by key and then by rank. A rank with no color joins no
   * group. The new group inherits the placement, the timeout and `reproducible`.
   */
  split(color: number, key?: number, options?: WaitOptions): Promise<Group>;
  split(color: number | undefined, key?: number, options?: WaitOptions): Promise<Group | undefined>;
  async split(color: number | undefined, key = 0, options: WaitOptions = {}): Promise<Group | undefined> {
    this.#calls.checkMember();
    const { session, group } = this.#calls;
    const newGroup = session.nextNumber();
    let fields: { color: number | undefined; key: number; timeoutMs: number };
    try {
      fields = {
        color: color === undefined ? undefined : integer("the color", color, 0, 2 ** 31 - 1),
        key: integer("the key", key, -(2 ** 31), 2 ** 31 - 1),
        timeoutMs: timeoutOf(options),
      };
      checkNotFired(options.signal);
    } catch (error) {
      throw this.#calls.refuse(Collective.SPLIT, error);
    }
    const answer = await this.#calls.split({ group, newGroup, ...fields }, options.signal);
    return color === undefined ? undefined : this.#adopt(newGroup, answer);
  }

  /** A collective. Resolves with the ranks on this rank's side: the hosts' group, or the DPUs'. */
  splitBySide(options?: WaitOptions): Promise<Group> {
    return this.split(this.members[this.rank]!.side === "host" ? 0 : 1, 0, options);
  }

  /**
   * After a failure: forms a group of the ranks that are not lost, all of which must call it, and leaves this one.
   * Without a quorum it fails with PEER_LOST, so that only one side of a partition goes on.
   */
  async shrink(options: ShrinkOptions = {}): Promise<Group> {
    this.#calls.checkMember();
    const { session, group } = this.#calls;
    const shrink = {
      group,
      newGroup: session.nextNumber(),
      timeoutMs: timeoutOf(options),
      allowMinority: flag("allowMinority", options.allowMinority ?? false),
    };
    const survivors = this.#adopt(
      shrink.newGroup,
      await session.ask({ $case: "shrink", shrink }, { signal: options.signal }),
    );
    await this.leave();
    return survivors;
  }

  /** Ends the group on every rank, and returns at once. Pending and later calls fail with ABORTED. */
  abort(reason = ""): void {
    const { session, group } = this.#calls;
    if (!this.#leaving)
      session.tell({ $case: "abort", abort: { group, reason: String(reason).slice(0, MAX_TEXT_LENGTH) } });
  }

  /**
   * Leaves the group, and resolves once this rank's pending calls have settled. Never rejects. On the other ranks,
   * collectives that this rank has not finished fail with PEER_LOST. They can still send to each other, unless this
   * rank had calls pending.
   */
  leave(): Promise<void> {
    return (this.#leaving ??= this.#leave());
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.leave();
  }

  async #leave(): Promise<void> {
    const { session, group } = this.#calls;
    // A direct rank's DPU may answer its calls after the agent has answered the leave, so wait for both.
    const [, unfenced] = await Promise.all([
      this.#calls.leave(),
      session.ask({ $case: "leave", leave: { group } }).then(
        () => undefined,
        (error: OfframpError) => error,
      ),
    ]);
    this.#connection.groups.delete(this);
    this.#plans.forget();
    this.#oneSided.channel.close(unfenced);
  }

  #adopt(id: number, answer: Answer): Group {
    return new Group(this.#connection, id, expect("joined", answer).joined);
  }

  async #call<Result>(
    collective: Collective,
    buffer: TypedArray | undefined,
    options: AnyOptions = {},
    present: (result: WireResult, width: number) => Result,
  ): Promise<Result> {
    this.#calls.checkMember();
    let args: Arguments;
    try {
      args = readArguments(collective, buffer, options);
    } catch (error) {
      throw this.#calls.refuse(collective, error);
    }
    return present(await this.#calls.run(args, options.signal), elementBytes(args.call.type));
  }
}
