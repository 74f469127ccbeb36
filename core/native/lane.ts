// The lane: a Unix socket that carries a session's messages, and descriptors with them. docs/clients/grpc.md has the format.
import { constants } from "node:os";
import { OfframpError } from "../../common/errors.js";
import { MAX_MESSAGE_BYTES } from "../../common/limits.js";
import { LANE_VERSION } from "../../common/versions.js";
import { READABLE, WRITABLE, system, type Watch } from "./system.js";

const MAGIC = "OFRL";
const GREETING_BYTES = 8;
const PREFIX_BYTES = 4;
const READ_BYTES = 64 * 1024;
/** Enough to empty any socket, and a bound in case the other side keeps writing. */
const MAX_CATCH_UP_READS = 1024;
const MAX_WAITING_DESCRIPTORS = 4;
/** How many bytes a queued message adds to `backlog` beyond its length, without and with a descriptor. */
const MESSAGE_WEIGHT = 1024;
const DESCRIPTOR_WEIGHT = 2 ** 20;
const NOT_READY = [-constants.errno.EAGAIN, -constants.errno.EINTR];

export const lanePath = (socket: string): string => `${socket}.lane`;

export interface LaneHandler {
  /** The handler may keep `bytes`. Throwing closes the lane. */
  message(bytes: Buffer): void;
  /** Everything queued has gone out. */
  drained?(): void;
  /** The lane is about to close with this error, and can still send a last message. */
  failing?(error: unknown): void;
  /** Called once, unless `close` came first. No error means that the other side hung up. */
  closed(error?: unknown): void;
}

export class Lane {
  /** The cost in bytes of the messages that the socket has not yet taken. */
  backlog = 0;
  /** Whether the other side's greeting has come. */
  greeted = false;
  private readonly watch: Watch;
  private readonly queue: { bytes: Buffer; descriptor: number; weight: number }[] = [];
  /** Received descriptors, each with the number of bytes that had arrived by then. */
  private readonly descriptors: { fd: number; position: number }[] = [];
  /** The bytes delivered so far, the message being handled included. */
  private position = 0;
  private inbox = Buffer.allocUnsafeSlow(READ_BYTES);
  private start = 0;
  private end = 0;
  private paused = false;
  private open = true;

  /** Takes over `fd`. */
  constructor(
    private readonly fd: number,
    private readonly handler: LaneHandler,
  ) {
    this.watch = new (system().Watch)(fd, (events) => this.guard(() => this.ready(events)));
    this.watch.want(READABLE);
    const greeting = Buffer.alloc(GREETING_BYTES, MAGIC);
    greeting.writeUInt32LE(LANE_VERSION, MAGIC.length);
    this.write(greeting, -1);
  }

  /** Writes at once, without the event loop, unless the socket is full. The caller keeps `descriptor`. */
  send(message: Uint8Array, descriptor = -1): void {
    const bytes = Buffer.allocUnsafe(PREFIX_BYTES + message.length);
    bytes.writeUInt32LE(message.length);
    bytes.set(message, PREFIX_BYTES);
    this.write(bytes, descriptor);
  }

  /** Takes the descriptor that came with the current message; the caller closes it. The lane closes any other. */
  claimDescriptor(): number | undefined {
    const [first] = this.descriptors;
    return first && first.position <= this.position ? this.descriptors.shift()!.fd : undefined;
  }

  pause(): void {
    this.paused = true;
    this.rewatch();
  }

  resume(): void {
    if (!this.paused) return;
    this.paused = false;
    this.rewatch();
    this.guard(() => this.deliver());
  }

  /** Handles what has already arrived. */
  catchUp(): void {
    this.guard(() => {
      for (let reads = 0; reads < MAX_CATCH_UP_READS && this.open && !this.paused && this.read(); reads++);
    });
  }

  close(): void {
    this.open = false;
    this.watch.close();
    const queued = this.queue.splice(0).map(({ descriptor }) => descriptor);
    const received = this.descriptors.splice(0).map(({ fd }) => fd);
    for (const fd of [...received, ...queued]) if (fd >= 0) system().discard(fd);
  }

  private guard(work: () => void): void {
    try {
      work();
    } catch (error) {
      this.fail(error);
    }
  }

  private fail(error?: unknown): void {
    if (!this.open) return;
    if (error) this.handler.failing?.(error);
    this.close();
    this.handler.closed(error);
  }

  private rewatch(): void {
    this.watch.want((this.paused ? 0 : READABLE) | (this.queue.length > 0 ? WRITABLE : 0));
  }

  private ready(events: number): void {
    if (events < 0) {
      this.catchUp();
      return this.fail();
    }
    if (events & WRITABLE) this.flush();
    if (events & READABLE && this.open && !this.paused) this.read();
  }

  private write(bytes: Buffer, descriptor: number): void {
    if (!this.open) return;
    let sent = 0;
    while (this.queue.length === 0) {
      const more = system().send(this.fd, sent ? bytes.subarray(sent) : bytes, sent ? -1 : descriptor);
      // A real error shows again in `flush`, where closing the lane does not surprise the caller.
      if (more < 0) break;
      if ((sent += more) === bytes.length) return;
    }
    const kept = sent === 0 && descriptor >= 0 ? system().duplicate(descriptor) : -1;
    const weight = bytes.length + (kept < 0 ? MESSAGE_WEIGHT : DESCRIPTOR_WEIGHT);
    this.queue.push({ bytes: bytes.subarray(sent), descriptor: kept, weight });
    this.backlog += weight;
    if (this.queue.length === 1) this.rewatch();
  }

  private flush(): void {
    let done = 0;
    for (let head = this.queue[0]; head; head = this.queue[done]) {
      const sent = system().send(this.fd, head.bytes, head.descriptor);
      if (NOT_READY.includes(sent)) break;
      if (sent < 0) return this.ready(sent);
      if (head.descriptor >= 0) system().close(head.descriptor);
      head.descriptor = -1;
      head.bytes = head.bytes.subarray(sent);
      if (head.bytes.length === 0) done++;
    }
    // Remove them together, because each shift of a long array takes time in proportion to its length.
    for (const { weight } of this.queue.splice(0, done)) this.backlog -= weight;
    if (this.queue.length > 0) return;
    this.rewatch();
    this.handler.drained?.();
  }

  private read(): boolean {
    const passed: number[] = [];
    const received = system().receive(this.fd, this.end ? this.inbox.subarray(this.end) : this.inbox, passed);
    if (received <= 0) {
      if (!NOT_READY.includes(received)) this.fail();
      return false;
    }
    this.end += received;
    // The kernel ends a read at the bytes that a descriptor was sent with, so the last byte identifies its message.
    for (const fd of passed) this.descriptors.push({ fd, position: this.position + this.end - this.start });
    this.deliver();
    if (this.descriptors.length > MAX_WAITING_DESCRIPTORS) {
      throw new OfframpError("INVALID_ARGUMENT", "a message may carry one descriptor at most");
    }
    return true;
  }

  private deliver(): void {
    while (this.open && !this.paused) {
      const needed = this.neededBytes();
      if (this.end - this.start < needed) {
        this.makeRoom(needed);
        break;
      }
      const bytes = this.inbox.subarray(this.start + (this.greeted ? PREFIX_BYTES : 0), (this.start += needed));
      this.position += needed;
      if (this.greeted) this.handler.message(Buffer.from(bytes));
      else this.greet(bytes);
      for (let stray; (stray = this.claimDescriptor()) !== undefined;) system().discard(stray);
    }
  }

  private neededBytes(): number {
    if (!this.greeted) return GREETING_BYTES;
    if (this.end - this.start < PREFIX_BYTES) return PREFIX_BYTES;
    const length = this.inbox.readUInt32LE(this.start);
    if (length <= MAX_MESSAGE_BYTES) return PREFIX_BYTES + length;
    throw new OfframpError(
      "RESOURCE_EXHAUSTED",
      `a message of ${length} bytes passes the limit of ${MAX_MESSAGE_BYTES}`,
    );
  }

  /** Moves the unfinished message to the front of an inbox that is large enough, and no larger. */
  private makeRoom(needed: number): void {
    const size = Math.max(needed, READ_BYTES);
    if (this.start === 0 && size === this.inbox.length) return;
    const inbox = size === this.inbox.length ? this.inbox : Buffer.allocUnsafeSlow(size);
    this.end = this.start === this.end ? 0 : this.inbox.copy(inbox, 0, this.start, this.end);
    this.start = 0;
    this.inbox = inbox;
  }

  private greet(greeting: Buffer): void {
    if (greeting.toString("latin1", 0, MAGIC.length) !== MAGIC) {
      throw new OfframpError("INVALID_ARGUMENT", "the other side does not speak Offramp's lane protocol");
    }
    const version = greeting.readUInt32LE(MAGIC.length);
    if (version !== LANE_VERSION) {
      const versions = `the other side speaks lane version ${version} and this one ${LANE_VERSION}`;
      throw new OfframpError("FAILED_PRECONDITION", `${versions}; upgrade the older of client and agent`);
    }
    this.greeted = true;
  }
}
