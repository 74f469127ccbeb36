// An engine's links to other engines. Each pair of engines has one link, which is dialled when first needed, shared by
// all groups, and closed when idle.
//
// The dialler runs `peer`, `dial` and `open`. The listener runs `admit`. choice.ts picks the transport.
import { setTimeout as sleep } from "node:timers/promises";
import type { FabricLinks } from "../../common/api.js";
import { OfframpError, messageOf } from "../../common/errors.js";
import { parseAddress } from "../../common/grpc/grpc.js";
import type { AdmitResponse, Agent, Frame } from "../../common/agents/internal.js";
import { admissionMs, dialLink } from "./admission.js";
import { SecondaryDialler, SecondaryListener, type Door } from "./secondary-connections.js";
import { agree, kindOf, preferenceFor, type LinkPreference } from "./choice.js";
import type { Secondaries, Link } from "./link.js";
import { keepForPing } from "./ping.js";
import { answerProbe, offerProbe } from "./probe.js";
import { Retirement, SWEEP_MS } from "./retirement.js";

/** How long a dialler that got no token waits before it asks again. */
export const ASK_AGAIN_MS = 1000;
/** When two engines connect to each other at once, how long the one with the higher boot id waits to be dialled. */
const GIVE_WAY_MS = 1000;

type Request = LinkPreference & { forPing?: boolean };

const hostOf = ({ address }: Agent): string => parseAddress(address, "the peer's address").host;

export interface FabricHandler {
  frame(peer: Peer, frame: Frame): void;
  lost(peer: Peer, reason: string): void;
  /** Whether every group allows this idle link to close. The default is false. */
  spare?(peer: Peer): boolean;
  /** Whether no group includes that engine. The default is false. */
  unshared?(peer: Peer): boolean;
}

interface PeerHandler extends Required<FabricHandler> {
  retired(): void;
  secondariesFor(link: Link): Secondaries;
  /** Returns a new Peer for the same engine, which starts to connect. */
  successor(): Peer;
}

/** Another engine. Frames are queued in order until the link is up, for at most `connectTimeoutMs`. */
export class Peer {
  link: Link | undefined;
  lost = false;
  /** Why it was lost. */
  reason = "";
  /** Whether this side is asking to dial, rather than waiting to be dialled. */
  dialling = false;
  whyNotRdma = "";
  /** Set once the link has been closed as idle. The fabric makes a new Peer when the engine is next needed. */
  retired = false;
  retirement: Retirement | undefined;
  private waiting: ((link: Link | undefined) => void)[] = [];
  private readonly deadline: NodeJS.Timeout;

  constructor(
    readonly agent: Agent,
    patienceMs: number,
    private readonly handler: PeerHandler,
  ) {
    this.deadline = setTimeout(() => this.lose("no data connection was made in time"), patienceMs).unref();
  }

  /** Whether the link has yet to come up. */
  get wanting(): boolean {
    return !this.link && !this.lost && !this.retired;
  }

  send(frame: Frame): void {
    this.retirement?.used();
    if (this.link && !this.retirement!.paused) this.link.send(frame);
    else this.whenSettled((link) => link?.send(frame));
  }

  /** Calls back with the link, or with undefined if the peer is lost. */
  whenSettled(then: (link: Link | undefined) => void): void {
    this.retirement?.used();
    if (this.retired) this.handler.successor().whenSettled(then);
    else if (this.lost || (this.link && !this.retirement!.paused)) then(this.link);
    else this.waiting.push(then);
  }

  connect(link: Link): void {
    if (!this.wanting) return link.close("the connection is no longer wanted");
    this.link = link;
    link.secondaries = this.handler.secondariesFor(link);
    const route = (usable: boolean): void => link.plane.driven.route(this.agent.bootId, link.id, usable);
    route(true);
    const retirement = (this.retirement = new Retirement(link, {
      spare: () => this.handler.spare(this),
      unshared: () => this.handler.unshared(this),
      pause: () => route(false),
      resume: () => {
        route(true);
        this.settle();
      },
      retire: () => this.retire(),
    }));
    link.handler = {
      frame: (frame) => retirement.takes(frame) || this.handler.frame(this, frame),
      closed: ({ reason }) => (retirement.paused ? this.retire() : this.lose(reason)),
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
    const peers = all.filter(({ lost, retired }) => !lost && !retired);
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

  private retire(): void {
    if (this.lost || this.retired) return;
    this.retired = true;
    const { link } = this;
    this.link = undefined;
    link?.close("it was idle");
    this.handler.retired();
    for (const then of this.waiting.splice(0)) this.whenSettled(then);
  }

  private settle(): void {
    clearTimeout(this.deadline);
    for (const then of this.waiting.splice(0)) then(this.link);
  }
}

export class Fabric {
  handler!: FabricHandler;
  private readonly peers = new Map<string, Peer>();
  private sweeper: NodeJS.Timeout | undefined;

  constructor(
    private readonly bootId: string,
    private readonly door: Door,
    /** Calls Cluster.Admit on that agent. */
    private readonly askAdmission: (agent: Agent, preference: Request) => Promise<AdmitResponse>,
    private readonly setting: "auto" | "rdma" | "tcp" = "tcp",
  ) {}

  /** Returns the Peer for an engine, and connects if needed. `mutual` means that the other engine is connecting too. */
  peer(agent: Agent, mutual = false): Peer {
    const known = this.peers.get(agent.bootId);
    if (known?.retirement && known.agent.address !== agent.address) known.retirement.outdated = true;
    if (known) return known;
    const peer = this.add(agent);
    const dial = (): void => {
      peer.dialling = peer.wanting;
      if (peer.wanting) this.dial(peer).catch((error) => peer.wanting && peer.lose(messageOf(error)));
    };
    // If both engines dial, the lower boot id wins. The other engine waits, to save a TLS handshake.
    if (mutual && agent.bootId < this.bootId) setTimeout(dial, GIVE_WAY_MS).unref();
    else dial();
    return peer;
  }

  /** Opens a link that no group uses, so that a stuck ping blocks nothing else. The caller closes it. */
  async linkForPing(agent: Agent, rdmaFailure = ""): Promise<Link> {
    const admission = await this.askAdmission(agent, { ...preferenceFor(this.setting, rdmaFailure), forPing: true });
    if (admission.token.length === 0) throw new OfframpError("FAILED_PRECONDITION", "upgrade and restart that agent");
    return this.open(agent, admission, keepForPing, (failure) => this.linkForPing(agent, failure));
  }

  /** Answers Cluster.Admit with a token. The token is empty if both sides dialled at once and this side's dial wins. */
  admit(caller: Agent, preference: Request): LinkPreference & { token: Uint8Array } {
    const [theirs, own] = [{ ...preference, link: preference.link || "tcp" }, preferenceFor(this.setting)];
    const agreed = agree("network.link", { ...theirs, name: caller.name }, { ...own, name: "the agent it called" });
    if (preference.forPing) {
      // The dialler reports a failed probe.
      const admitted = (link: Link): void => void prove(link, offerProbe, keepForPing).catch(() => {});
      return { ...agreed, token: this.door.admissions.issue(kindOf(agreed), admitted) };
    }
    const known = this.peers.get(caller.bootId);
    const ours = known?.dialling && this.bootId < caller.bootId;
    // The caller's request may have crossed ours and arrived after our link came up. Or the caller has given up that
    // link, which we will soon notice. Either way it must ask again.
    if (ours || known?.link) return { ...agreed, token: new Uint8Array() };
    const peer = known ?? this.add(caller);
    peer.whyNotRdma = agreed.whyNotRdma;
    const admitted = (link: Link): void => {
      // With `auto`, a failed probe is no loss: the caller asks again for `tcp`.
      prove(link, offerProbe, () => peer.connect(link)).catch(
        (error) => agreed.link !== "auto" && peer.wanting && peer.lose(messageOf(error)),
      );
    };
    return { ...agreed, token: this.door.admissions.issue(kindOf(agreed), admitted) };
  }

  report(): FabricLinks[] {
    const kinds = new Map<string, FabricLinks>();
    for (const { link, whyNotRdma } of this.peers.values()) {
      if (!link) continue;
      const others = kinds.get(link.kind);
      kinds.set(link.kind, {
        link: link.kind,
        count: (others?.count ?? 0) + 1,
        whyNotRdma: others?.whyNotRdma || whyNotRdma,
      });
    }
    return [...kinds.values()];
  }

  /** Closes every link, or only the links to the agents that `which` selects. */
  close(reason: string, which: (agent: Agent) => boolean = () => true): void {
    const picked = [...this.peers.values()].filter(({ agent }) => which(agent));
    Peer.loseAll(picked, reason);
  }

  /** Advances every link's idle count by one sweep. */
  sweep(): void {
    for (const peer of this.peers.values()) peer.retirement?.sweep();
  }

  private add(agent: Agent): Peer {
    const peer = new Peer(agent, admissionMs(this.door.admissions.plane.silenceSeconds), {
      frame: (from, frame) => this.handler.frame(from, frame),
      lost: (gone, reason) => {
        this.peers.delete(agent.bootId);
        this.handler.lost(gone, reason);
      },
      spare: (idle) => this.handler.spare?.(idle) ?? false,
      unshared: (other) => this.handler.unshared?.(other) ?? false,
      retired: () => this.peers.delete(agent.bootId),
      secondariesFor: (link) =>
        this.bootId < agent.bootId
          ? new SecondaryDialler(link, hostOf(agent))
          : new SecondaryListener(link, this.door, false),
      successor: () => this.peer(agent),
    });
    this.sweeper ??= setInterval(() => this.sweep(), SWEEP_MS).unref();
    this.peers.set(agent.bootId, peer);
    return peer;
  }

  private async dial(peer: Peer, rdmaFailure = ""): Promise<void> {
    const admission = await this.askAdmission(peer.agent, preferenceFor(this.setting, rdmaFailure));
    const { token, whyNotRdma } = admission;
    if (token.length === 0) await sleep(ASK_AGAIN_MS, undefined, { ref: false });
    if (!peer.wanting) return;
    // The other engine has not dialled us, so it must still hold a link that we gave up. Retry until the Peer times
    // out.
    if (token.length === 0) return this.dial(peer, rdmaFailure);
    peer.whyNotRdma = whyNotRdma;
    const connect = (link: Link): void => peer.connect(link);
    await this.open(peer.agent, admission, connect, (failure) => this.dial(peer, failure));
  }

  /**
   * Dials and tests the agreed link. `use` must give the link its handler. If `auto` tried RDMA and the probe failed,
   * `again` is called with the reason.
   */
  private async open<Retried>(
    agent: Agent,
    { token, dataPort, ...agreed }: AdmitResponse,
    use: (link: Link) => void,
    again: (rdmaFailure: string) => Promise<Retried>,
  ): Promise<Link | Retried> {
    const to = { host: hostOf(agent), port: dataPort };
    let proof!: Promise<Link>;
    const admitted = (link: Link): void => void (proof = prove(link, answerProbe, use));
    await dialLink(this.door.admissions.plane, kindOf(agreed), { to, token }, admitted);
    return proof.catch((error) => {
      if (agreed.link !== "auto") throw error;
      return again(messageOf(error));
    });
  }
}

/** Probes the link, and then calls `use`. A `tcp` link needs no probe, because dialling has shown that it works. */
async function prove(link: Link, probe: typeof offerProbe, use: (link: Link) => void): Promise<Link> {
  if (link.kind === "rdma") await probe(link, () => use(link));
  else use(link);
  return link;
}
