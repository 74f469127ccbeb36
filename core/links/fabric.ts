// An engine's links to other engines. Each pair of engines has one link, which is dialled when first needed, shared by
// all groups, and closed when idle.
//
// The dialler runs `peer`, `dial` and `open`. The listener runs `admit`. choice.ts picks the transport.
import { setTimeout as sleep } from "node:timers/promises";
import type { FabricLinks } from "../../common/api.js";
import { messageOf } from "../../common/errors.js";
import { parseAddress } from "../../common/grpc/grpc.js";
import type { AdmitResponse, Agent } from "../../common/agents/internal.js";
import { admissionMs, dialLink } from "./admission.js";
import { SecondaryDialler, SecondaryListener, type DataListener } from "./secondary-connections.js";
import { agree, kindOf, preferenceFor, type LinkPreference } from "./choice.js";
import type { Link } from "./link.js";
import { Peer, type FabricHandler } from "./peer.js";
import { keepForPing } from "./ping.js";
import { answerProbe, offerProbe } from "./probe.js";
import { SWEEP_MS } from "./idle-closer.js";

/** How long a dialler that got no token waits before it asks again. */
export const ASK_AGAIN_MS = 1000;
/** When two engines connect to each other at once, how long the one with the higher boot id waits to be dialled. */
const DIAL_DELAY_MS = 1000;

type LinkRequest = LinkPreference & { forPing?: boolean };

const hostOf = ({ address }: Agent): string => parseAddress(address, "the peer's address").host;

export class Fabric {
  handler!: FabricHandler;
  private readonly peers = new Map<string, Peer>();
  private sweeper: NodeJS.Timeout | undefined;

  constructor(
    private readonly bootId: string,
    private readonly dataListener: DataListener,
    /** Calls Cluster.Admit on that agent. */
    private readonly askAdmission: (agent: Agent, preference: LinkRequest) => Promise<AdmitResponse>,
    private readonly setting: "auto" | "rdma" | "tcp" = "tcp",
  ) {}

  /** Returns the Peer for an engine, and connects if needed. `mutual` means that the other engine is connecting too. */
  peer(agent: Agent, mutual = false): Peer {
    const known = this.peers.get(agent.bootId);
    if (known?.idleCloser && known.agent.address !== agent.address) known.idleCloser.outdated = true;
    if (known) return known;
    const peer = this.add(agent);
    const dial = (): void => {
      peer.dialling = peer.connecting;
      if (peer.connecting) this.dial(peer).catch((error) => peer.connecting && peer.lose(messageOf(error)));
    };
    // If both engines dial, the lower boot id wins. The other engine waits, to save a TLS handshake.
    if (mutual && agent.bootId < this.bootId) setTimeout(dial, DIAL_DELAY_MS).unref();
    else dial();
    return peer;
  }

  /** Opens a link that no group uses, so that a stuck ping blocks nothing else. The caller closes it. */
  async linkForPing(agent: Agent, rdmaFailure = ""): Promise<Link> {
    const admission = await this.askAdmission(agent, { ...preferenceFor(this.setting, rdmaFailure), forPing: true });
    return this.open(agent, admission, keepForPing, (failure) => this.linkForPing(agent, failure));
  }

  /** Answers Cluster.Admit with a token. The token is empty if both sides dialled at once and this side's dial wins. */
  admit(caller: Agent, preference: LinkRequest): LinkPreference & { token: Uint8Array } {
    const own = { ...preferenceFor(this.setting), name: "the agent it called" };
    const theirs = { ...preference, name: caller.name };
    const agreed = agree("network.link", theirs, own);
    if (preference.forPing) {
      // The dialler reports a failed probe.
      const admitted = (link: Link): void => void verifyAndUse(link, offerProbe, keepForPing).catch(() => {});
      return { ...agreed, token: this.dataListener.admissions.issue(kindOf(agreed), admitted) };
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
      verifyAndUse(link, offerProbe, () => peer.connect(link)).catch(
        (error) => agreed.link !== "auto" && peer.connecting && peer.lose(messageOf(error)),
      );
    };
    return { ...agreed, token: this.dataListener.admissions.issue(kindOf(agreed), admitted) };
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
    for (const peer of this.peers.values()) peer.idleCloser?.sweep();
  }

  private add(agent: Agent): Peer {
    const peer = new Peer(agent, admissionMs(this.dataListener.admissions.plane.silenceSeconds), {
      frame: (from, frame) => this.handler.frame(from, frame),
      lost: (gone, reason) => {
        this.peers.delete(agent.bootId);
        this.handler.lost(gone, reason);
      },
      canCloseIdle: (idle) => this.handler.canCloseIdle?.(idle) ?? false,
      sharesNoGroup: (other) => this.handler.sharesNoGroup?.(other) ?? false,
      closedIdle: () => this.peers.delete(agent.bootId),
      secondariesFor: (link) =>
        this.bootId < agent.bootId
          ? new SecondaryDialler(link, hostOf(agent))
          : new SecondaryListener(link, this.dataListener, false),
      reconnect: () => this.peer(agent),
    });
    this.sweeper ??= setInterval(() => this.sweep(), SWEEP_MS).unref();
    this.peers.set(agent.bootId, peer);
    return peer;
  }

  private async dial(peer: Peer, rdmaFailure = ""): Promise<void> {
    const admission = await this.askAdmission(peer.agent, preferenceFor(this.setting, rdmaFailure));
    const { token, whyNotRdma } = admission;
    if (token.length === 0) await sleep(ASK_AGAIN_MS, undefined, { ref: false });
    if (!peer.connecting) return;
    // The other engine has not dialled, so it must still hold a link that we gave up. Retry until the Peer times out.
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
    let verified!: Promise<Link>;
    const admitted = (link: Link): void => void (verified = verifyAndUse(link, answerProbe, use));
    await dialLink(this.dataListener.admissions.plane, kindOf(agreed), { to, token }, admitted);
    return verified.catch((error) => {
      if (agreed.link !== "auto") throw error;
      return again(messageOf(error));
    });
  }
}

/** Probes the link, and then calls `use`. A `tcp` link needs no probe, because dialling has shown that it works. */
async function verifyAndUse(link: Link, probe: typeof offerProbe, use: (link: Link) => void): Promise<Link> {
  if (link.kind === "rdma") await probe(link, () => use(link));
  else use(link);
  return link;
}
