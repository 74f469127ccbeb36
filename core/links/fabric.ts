// An engine's links to other engines: one per pair, made when first needed, shared by all groups, and closed when idle.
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

export const ASK_AGAIN_MS = 1000;
const GIVE_WAY_MS = 1000;

type Request = LinkPreference & { forPing?: boolean };

const hostOf = ({ address }: Agent): string => parseAddress(address, "the peer's address").host;

export interface FabricHandler {
  frame(peer: Peer, frame: Frame): void;
  lost(peer: Peer, reason: string): void;
  /** Whether every group can do without this idle link. Unset, they cannot. */
  spare?(peer: Peer): boolean;
  /** Whether no group has that engine. Unset, one may. */
  unshared?(peer: Peer): boolean;
}

interface PeerHandler extends Required<FabricHandler> {
  retired(): void;
  secondariesFor(link: Link): Secondaries;
  /** Starts to connect anew. */
  successor(): Peer;
}

/** Another engine. Frames wait, in order, until the link is up; `patienceMs` bounds that. */
export class Peer {
  link: Link | undefined;
  lost = false;
  /** Why it was lost. */
  reason = "";
  /** Whether this side is asking to dial, rather than waiting to be dialled. */
  dialling = false;
  whyNotRdma = "";
  /** Its link was closed as idle. The fabric makes a new Peer when it is next wanted. */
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

  /** Whether it still waits for its one link. */
  get wanting(): boolean {
    return !this.link && !this.lost && !this.retired;
  }

  send(frame: Frame): void {
    this.retirement?.used();
    if (this.link && !this.retirement!.paused) this.link.send(frame);
    else this.whenSettled((link) => link?.send(frame));
  }

  /** Calls back with the link, or with nothing if the peer is lost. */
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

  /** All links close before any group hears, or one peer would be told that another was lost. */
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

  /** Starts to connect, if need be. With `mutual`, the other engine is about to do the same. */
  peer(agent: Agent, mutual = false): Peer {
    const known = this.peers.get(agent.bootId);
    if (known?.retirement && known.agent.address !== agent.address) known.retirement.outdated = true;
    if (known) return known;
    const peer = this.add(agent);
    const dial = (): void => {
      peer.dialling = peer.wanting;
      if (peer.wanting) this.dial(peer).catch((error) => peer.wanting && peer.lose(messageOf(error)));
    };
    // The dial of the lower boot id stands if both ask, so the other would waste a TLS handshake.
    if (mutual && agent.bootId < this.bootId) setTimeout(dial, GIVE_WAY_MS).unref();
    else dial();
    return peer;
  }

  /** A new link that no group uses, for the caller to close. A transfer that sticks on it holds up nothing else. */
  async linkForPing(agent: Agent, rdmaFailure = ""): Promise<Link> {
    const admission = await this.askAdmission(agent, { ...preferenceFor(this.setting, rdmaFailure), forPing: true });
    if (admission.token.length === 0) throw new OfframpError("FAILED_PRECONDITION", "upgrade and restart that agent");
    return this.open(agent, admission, keepForPing, (failure) => this.linkForPing(agent, failure));
  }

  /** Answers Cluster.Admit with a token; an empty one if both sides dialled at once, and this side's is to stand. */
  admit(caller: Agent, preference: Request): LinkPreference & { token: Uint8Array } {
    const [theirs, own] = [{ ...preference, link: preference.link || "tcp" }, preferenceFor(this.setting)];
    const agreed = agree("network.link", { ...theirs, name: caller.name }, { ...own, name: "the agent it called" });
    if (preference.forPing) {
      // The caller reports a failure.
      const admitted = (link: Link): void => void prove(link, offerProbe, keepForPing).catch(() => {});
      return { ...agreed, token: this.door.admissions.issue(kindOf(agreed), admitted) };
    }
    const known = this.peers.get(caller.bootId);
    const ours = known?.dialling && this.bootId < caller.bootId;
    // A request that crossed ours may come after our connection is up. If instead the caller has given that
    // connection up, we are about to hear of it.
    if (ours || known?.link) return { ...agreed, token: new Uint8Array() };
    const peer = known ?? this.add(caller);
    peer.whyNotRdma = agreed.whyNotRdma;
    const admitted = (link: Link): void => {
      // With `auto`, the caller asks again.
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

  /** Every link, or those to the agents that `which` picks. */
  close(reason: string, which: (agent: Agent) => boolean = () => true): void {
    const picked = [...this.peers.values()].filter(({ agent }) => which(agent));
    Peer.loseAll(picked, reason);
  }

  /** One tick of the clock by which links fall idle. */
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
    // It has not dialled us, so it must have had a link that we gave up. The peer's deadline bounds the asking.
    if (token.length === 0) return this.dial(peer, rdmaFailure);
    peer.whyNotRdma = whyNotRdma;
    const connect = (link: Link): void => peer.connect(link);
    await this.open(peer.agent, admission, connect, (failure) => this.dial(peer, failure));
  }

  /** `use` must give the link its handler. Where `auto` has tried RDMA in vain, `again` gets the reason. */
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

/** Puts the link to use: at once if it is TCP, which the dialling has shown to work. */
async function prove(link: Link, probe: typeof offerProbe, use: (link: Link) => void): Promise<Link> {
  if (link.kind === "rdma") await probe(link, () => use(link));
  else use(link);
  return link;
}
