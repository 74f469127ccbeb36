// Another engine, as the fabric sees it. Frames are queued in order until its link is up or the connect times out.
import type { Agent, Frame } from "../../common/agents/internal.js";
import type { Link, Secondaries } from "./link.js";
import { IdleCloser } from "./idle-closer.js";

export interface FabricHandler {
  frame(peer: Peer, frame: Frame): void;
  lost(peer: Peer, reason: string): void;
  /** Whether every group allows this idle link to close. The default is false. */
  canCloseIdle?(peer: Peer): boolean;
  /** Whether no group includes that engine. The default is false. */
  sharesNoGroup?(peer: Peer): boolean;
}

interface PeerHandler extends Required<FabricHandler> {
  closedIdle(): void;
  secondariesFor(link: Link): Secondaries;
  /** Returns a new Peer for the same engine, which starts to connect. */
  reconnect(): Peer;
}

export class Peer {
  link: Link | undefined;
  lost = false;
  /** Why it was lost. */
  reason = "";
  /** Whether this side is asking to dial, rather than waiting to be dialled. */
  dialling = false;
  whyNotRdma = "";
  /** Set once the link has been closed as idle. The fabric makes a new Peer when the engine is next needed. */
  closedIdle = false;
  idleCloser: IdleCloser | undefined;
  private waiting: ((link: Link | undefined) => void)[] = [];
  private readonly deadline: NodeJS.Timeout;

  constructor(
    readonly agent: Agent,
    connectTimeoutMs: number,
    private readonly handler: PeerHandler,
  ) {
    this.deadline = setTimeout(() => this.lose("no data connection was made in time"), connectTimeoutMs).unref();
  }

  /** Whether the link has yet to come up. */
  get connecting(): boolean {
    return !this.link && !this.lost && !this.closedIdle;
  }

  send(frame: Frame): void {
    this.idleCloser?.used();
    if (this.link && !this.idleCloser!.paused) this.link.send(frame);
    else this.whenSettled((link) => link?.send(frame));
  }

  /** Calls back with the link, or with undefined if the peer is lost. */
  whenSettled(then: (link: Link | undefined) => void): void {
    this.idleCloser?.used();
    if (this.closedIdle) this.handler.reconnect().whenSettled(then);
    else if (this.lost || (this.link && !this.idleCloser!.paused)) then(this.link);
    else this.waiting.push(then);
  }

  connect(link: Link): void {
    if (!this.connecting) return link.close("the connection is no longer wanted");
    this.link = link;
    link.secondaries = this.handler.secondariesFor(link);
    const route = (usable: boolean): void => link.plane.driven.route(this.agent.bootId, link.id, usable);
    route(true);
    const idleCloser = (this.idleCloser = new IdleCloser(link, {
      canCloseIdle: () => this.handler.canCloseIdle(this),
      sharesNoGroup: () => this.handler.sharesNoGroup(this),
      pause: () => route(false),
      resume: () => {
        route(true);
        this.settle();
      },
      closeIdle: () => this.closeIdle(),
    }));
    link.handler = {
      frame: (frame) => idleCloser.handleFrame(frame) || this.handler.frame(this, frame),
      closed: ({ reason }) => (idleCloser.paused ? this.closeIdle() : this.lose(reason)),
    };
    this.settle();
  }

  lose(reason: string): void {
    Peer.loseAll([this], reason);
  }

  /**
   * Closes all the links before telling any group. Otherwise one of these peers would be told that another was lost.
   */
  static loseAll(all: readonly Peer[], reason: string): void {
    const peers = all.filter(({ lost, closedIdle }) => !lost && !closedIdle);
    for (const peer of peers) {
      const { link } = peer;
      peer.lost = true;
      peer.reason = reason;
      peer.link = undefined;
      link?.close(reason);
    }
    for (const peer of peers) {
      peer.handler.lost(peer, reason);
      peer.settle();
    }
  }

  private closeIdle(): void {
    if (this.lost || this.closedIdle) return;
    this.closedIdle = true;
    const { link } = this;
    this.link = undefined;
    link?.close("it was idle");
    this.handler.closedIdle();
    for (const then of this.waiting.splice(0)) this.whenSettled(then);
  }

  private settle(): void {
    clearTimeout(this.deadline);
    for (const then of this.waiting.splice(0)) then(this.link);
  }
}
