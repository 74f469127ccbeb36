// Reads and writes on a reliable connection, finished in the order they were asked for.
//
// A transfer that meets a dead key ends the connection, yet that is normal here: a rank may die at any moment. So the
// queue outlives its connections. The refused transfer fails, the dialler connects again, and whatever had not finished
// is posted again. Repeating a write is harmless, as nobody hears of one until it has finished.
import { SILENCE_MS } from "../../proto/heartbeat.js";
import type { Span } from "../../proto/internal.js";
import type { LocalSpan } from "../memory/region.js";
import { READABLE, system, type Watch } from "../native/system.js";
import { verbs, type Connection } from "../native/verbs.js";
import type { Done } from "./link.js";
import { BLOCK_BYTES, LocalPins, cannotPin, pinningError, type Pin, type RdmaDomain } from "./rdma-domain.js";

/** How many transfers the device has at once. The rest wait here, and credits and windows bound those. */
const DEPTH = 128;
/** Leaves `auto` time to fall back within ADMISSION_MS. */
const CONNECT_MS = 5000;
/** A peer that has only frozen is given up on by the heartbeat, first. */
const RECONNECT_MS = 2 * SILENCE_MS;
const REDIAL_MS = 100;

interface Transfer {
  readonly write: boolean;
  readonly local: LocalSpan;
  readonly pin: Pin;
  readonly remote: Span;
  readonly done: Done;
  refused: boolean;
  next: Transfer | undefined;
}

const samePin = (a: Span, b: Span): boolean =>
  a.region === b.region && Math.floor(a.offset / BLOCK_BYTES) === Math.floor(b.offset / BLOCK_BYTES);

export class RdmaQueue {
  private readonly connection: Connection;
  private readonly pins: LocalPins;
  private readonly watches: Watch[] = [];
  /** Set on the side that dials. */
  private listener: { ip: string; port: number; secret: Uint8Array } | undefined;
  private state: "connecting" | "up" | "closed" = "connecting";
  /** Runs from the loss of a connection until another has shown that it works. */
  private deadline: NodeJS.Timeout | undefined;
  private redial: NodeJS.Timeout | undefined;

  /** The unfinished transfers are a list, of which those before `unposted` are with the device. */
  private oldest: Transfer | undefined;
  private unposted: Transfer | undefined;
  private newest: Transfer | undefined;
  private posted = 0;

  /** `failed` must close the queue. */
  constructor(
    private readonly domain: RdmaDomain,
    private readonly failed: (error: unknown) => void,
  ) {
    this.pins = new LocalPins(domain);
    try {
      this.connection = new (verbs().Connection)(domain.native, DEPTH);
    } catch (cause) {
      throw pinningError(domain.ip, "a queue", cause);
    }
    try {
      this.watch(this.connection.eventFd, () => this.takeEvents());
      this.watch(this.connection.completionFd, () => this.takeCompletions());
    } catch (error) {
      this.close();
      throw error;
    }
    this.expectProgress(CONNECT_MS, "no RDMA connection was made in time; check that the network carries RDMA");
  }

  /** Returns the port. */
  listen(secret: Uint8Array): number {
    return this.connection.listen(secret);
  }

  dial(ip: string, port: number, secret: Uint8Array): void {
    this.listener = { ip, port, secret };
    this.connection.dial(ip, port, secret);
  }

  /** Throws if `local` cannot be pinned. */
  add(write: boolean, local: LocalSpan, remote: Span, done: Done): void {
    const pin = this.pins.hold(local.region);
    const transfer = { write, local, pin, remote, done, refused: false, next: undefined };
    if (this.newest) this.newest.next = transfer;
    this.newest = transfer;
    this.oldest ??= transfer;
    this.unposted ??= transfer;
    this.guarded(this.post);
  }

  /** Once it returns, neither side can reach the other's memory through this queue. */
  close(): void {
    this.state = "closed";
    clearTimeout(this.deadline);
    clearTimeout(this.redial);
    for (const watch of this.watches) watch.close();
    this.connection.close();
    for (let transfer = this.oldest; transfer; transfer = transfer.next) this.pins.drop(transfer.local.region);
    this.oldest = this.unposted = this.newest = undefined;
    this.pins.close();
  }

  private watch(fd: number, ready: () => void): void {
    const watch = new (system().Watch)(system().duplicate(fd), () => this.guarded(ready));
    this.watches.push(watch);
    watch.want(READABLE);
  }

  private guarded(work: () => void): void {
    try {
      work();
    } catch (error) {
      this.failed(error);
    }
  }

  private readonly post = (): void => {
    for (; this.state === "up" && this.unposted && this.posted < DEPTH; this.unposted = this.unposted.next) {
      const { write, local, pin, remote, refused } = this.unposted;
      if (refused) continue;
      this.connection.post(write, pin.key, pin.address + local.offset, remote.region, remote.offset, local.length);
      this.posted++;
    }
  };

  private takeCompletions(): void {
    const { done, error, refused } = this.connection.poll();
    if (error !== undefined) this.state = "connecting";
    for (let count = 0; count < done && this.oldest; count++) {
      this.posted--;
      this.finishOldest();
    }
    if (done > 0 || refused) this.progressed();
    if (error === undefined) return this.post();
    if (this.state === "closed") return;
    this.restart(error);
    if (!refused) return;
    // Each of the others with that key would cost another connection.
    const { remote } = this.oldest!;
    for (let each = this.oldest; each; each = each.next) each.refused ||= samePin(each.remote, remote);
    this.finishOldest();
  }

  /** And the refused ones behind it, which the device will never report. */
  private finishOldest(): void {
    do {
      const transfer = this.oldest!;
      if (this.unposted === transfer) this.unposted = transfer.next;
      if (!(this.oldest = transfer.next)) this.newest = undefined;
      this.pins.drop(transfer.local.region);
      transfer.done(!transfer.refused);
    } while (this.oldest?.refused);
  }

  private takeEvents(): void {
    // What has finished need not be repeated, and a refusal that went unread would be.
    this.takeCompletions();
    for (let event; this.state !== "closed" && (event = this.nextEvent());) {
      if (event === "established") {
        this.state = "up";
        if (this.oldest) this.post();
        else this.progressed();
      } else if (event === "replaced") this.rewind("the other side connected again");
      else if (this.state === "up" || !this.listener) this.restart(event);
      else if (event === "RDMA_CM_EVENT_REJECTED") this.restartSoon(event);
      else this.failed(`cannot make an RDMA connection to ${this.listener.ip}: ${event}`);
    }
  }

  /** The queue pair is made on the way to "established". */
  private nextEvent(): string | undefined {
    try {
      return this.connection.nextEvent();
    } catch (cause) {
      throw cannotPin(cause) ? pinningError(this.domain.ip, "a queue", cause) : cause;
    }
  }

  /** The listener's dropping of a connection is what tells the dialler to make another. */
  private restart(why: string): void {
    this.rewind(why);
    if (this.listener) this.connection.dial(this.listener.ip, this.listener.port, this.listener.secret);
    else this.connection.drop();
  }

  /** A listener that is closing is about to say why. Any other took a reused queue number for a stale connection's. */
  private restartSoon(why: string): void {
    this.connection.drop();
    this.redial = setTimeout(() => this.guarded(() => this.restart(why)), REDIAL_MS).unref();
  }

  private rewind(why: string): void {
    this.state = "connecting";
    this.unposted = this.oldest;
    this.posted = 0;
    this.expectProgress(RECONNECT_MS, `the RDMA connection broke, and did not recover: ${why}`);
  }

  private expectProgress(withinMs: number, otherwise: string): void {
    this.deadline ??= setTimeout(this.failed, withinMs, otherwise).unref();
  }

  private progressed(): void {
    clearTimeout(this.deadline);
    this.deadline = undefined;
  }
}
