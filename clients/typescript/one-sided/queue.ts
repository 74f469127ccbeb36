import type { Piece, Transfer } from "../../../common/api.js";
import { asOfframpError, invalid, type OfframpError } from "../../../common/errors.js";
import { QUEUE_ENTRIES } from "../../../common/limits.js";
import { checkListLength, checkQueueSpace, checkTransfer } from "../../../common/calls/one-sided.js";
import { checkOptions } from "../arguments.js";
import type { WaitOptions } from "../types.js";
import { byteCount, notificationOf, remoteOf, uint32, waitOf } from "./arguments.js";
import type { Channel, Region, Op } from "./channel.js";
import { Segment } from "./segment.js";
import type * as Api from "./types.js";

const TRANSFER_OPTIONS = new Set(["notify"]);
const PIECE_KEYS = new Set(["local", "segment", "offset"]);

interface Post {
  readonly entries: number;
  readonly regions: readonly Region[];
  /** Set if the agent refused the post, which the local checks should prevent. */
  refusal?: Error;
}

/**
 * Whether only the wait failed. RESOURCE_EXHAUSTED with no rank comes from the user's limit on calls. With a rank, it
 * means that a transfer's memory could not be pinned.
 */
const isRepeatable = ({ code, ranks }: OfframpError): boolean =>
  code === "TIMED_OUT" || code === "CANCELLED" || (code === "RESOURCE_EXHAUSTED" && ranks.length === 0);

export class Queue implements Api.Queue {
  readonly capacity = QUEUE_ENTRIES;
  readonly #channel: Channel;
  readonly #id: number;
  /**
   * The posts that no wait has reported on. The agent keeps the same list, and never frees an entry later than the
   * client does.
   */
  readonly #posts = new Set<Post>();
  #size = 0;

  constructor(channel: Channel, id: number) {
    this.#channel = channel;
    this.#id = id;
  }

  get size(): number {
    return this.#size;
  }

  write(local: Api.Local, to: Api.Remote, options?: Api.TransferOptions): void {
    const { rank, segment, offset } = remoteOf(to);
    this.#post(false, rank, [{ local, segment, offset }], options);
  }

  read(local: Api.Local, from: Api.Remote, options?: Api.TransferOptions): void {
    const { rank, segment, offset } = remoteOf(from);
    this.#post(true, rank, [{ local, segment, offset }], options);
  }

  writeList(rank: number, pieces: readonly Api.Piece[], options?: Api.TransferOptions): void {
    this.#post(false, rank, pieces, options);
  }

  readList(rank: number, pieces: readonly Api.Piece[], options?: Api.TransferOptions): void {
    this.#post(true, rank, pieces, options);
  }

  notify(rank: number, notification: Api.Notification): void {
    checkOptions(notification);
    this.#post(false, rank, [], { notify: notification });
  }

  async wait(options: WaitOptions = {}): Promise<void> {
    const waitQueue = { queue: this.#id, timeoutMs: waitOf(options) };
    const refusal = await this.#settle({ $case: "waitQueue", waitQueue }, options.signal);
    if (refusal) throw refusal;
  }

  async purge(): Promise<void> {
    await this.#settle({ $case: "purgeQueue", purgeQueue: { queue: this.#id } });
  }

  #post(read: boolean, rank: number, list: readonly Api.Piece[], options: Api.TransferOptions = {}): void {
    const channel = this.#channel;
    channel.calls.checkMember();
    checkOptions(options, TRANSFER_OPTIONS);
    if (!Array.isArray(list)) throw invalid("the pieces must be an array of { local, segment, offset }");
    checkListLength(list.length);
    const regions: Region[] = [];
    try {
      let destination: number | undefined;
      const pieces = list.map((piece: Api.Piece): Piece => {
        checkOptions(piece, PIECE_KEYS);
        const near = Segment.localOf(channel, piece.local);
        if (near.region) regions.push(near.region);
        const segment = uint32("segment", piece.segment);
        destination = read ? near.segment : segment;
        return { local: near.local, segment, offset: byteCount("offset", piece.offset ?? 0) };
      });
      const notification = options.notify === undefined ? undefined : notificationOf(options.notify, destination);
      const transfer: Transfer = { queue: this.#id, rank: uint32("rank", rank), read, pieces, notification };
      checkTransfer(transfer, channel.size);
      const post: Post = { entries: checkQueueSpace(transfer, this.#size), regions };
      this.#posts.add(post);
      this.#size += post.entries;
      channel.ask({ $case: "transfer", transfer }).catch((error: Error) => (post.refusal = error));
    } catch (error) {
      for (const region of regions) region.release();
      throw error;
    }
  }

  /**
   * Sends a wait or a purge, and frees the earlier posts unless `op` can be repeated. Returns the first refusal among
   * them.
   */
  async #settle(op: Op, signal?: AbortSignal): Promise<Error | undefined> {
    const posts = [...this.#posts];
    try {
      await this.#channel.ask(op, signal);
    } catch (error) {
      if (!isRepeatable(asOfframpError(error))) this.#free(posts);
      throw error;
    }
    this.#free(posts);
    return posts.find(({ refusal }) => refusal)?.refusal;
  }

  #free(posts: readonly Post[]): void {
    for (const post of posts) {
      if (!this.#posts.delete(post)) continue;
      this.#size -= post.entries;
      for (const region of post.regions) region.release();
    }
  }
}
