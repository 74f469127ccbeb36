import type { Frame } from "../../../proto/internal.js";
import type { Link } from "../../links/link.js";
import type { TcpLink } from "../../links/tcp-link.js";

export interface BranchHandler {
  frame(frame: Frame): void;
  lost(reason: string, wasOpen: boolean, exhausted: boolean): void;
}

let lastSerial = 0;

/** A stripe's own connection to a host or an engine, from when it is first wanted. Work waits, in order, until it opens. */
export class BranchEnd {
  /** Tells it from earlier and later branches to the same end. */
  readonly serial = ++lastSerial;
  link: Link | undefined;
  /** Whether the main thread has been asked for it, or has handed it over. */
  asked = false;
  private opening: Link | undefined;
  private lost = false;
  private waiting: ((link: Link) => void)[] = [];

  constructor(private readonly handler: BranchHandler) {}

  get taken(): boolean {
    return this.opening !== undefined;
  }

  whenSettled(then: (link: Link) => void): void {
    if (this.link) then(this.link);
    else if (!this.lost) this.waiting.push(then);
  }

  /** `ours`: this side dialled, and so says nothing until the other has. */
  connect(link: TcpLink, ours: boolean): void {
    this.asked = true;
    this.opening = link;
    link.handler = {
      frame: (frame) => this.handler.frame(frame),
      closed: ({ reason, exhausted }) => this.lose(reason, exhausted),
    };
    const open = (): void => {
      this.link = link;
      for (const then of this.waiting.splice(0)) then(link);
    };
    if (ours) return void (link.onOpen = open);
    link.greet();
    open();
  }

  lose(reason: string, exhausted = false): void {
    if (this.lost) return;
    this.lost = true;
    const wasOpen = this.link !== undefined;
    this.link = undefined;
    this.waiting = [];
    this.opening?.close(reason);
    this.handler.lost(reason, wasOpen, exhausted);
  }
}
