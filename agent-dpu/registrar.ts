// Keeps the DPU paired with its host: one gRPC stream over the pairing link, and one data link. Either may come and
// go, and a data link outlives the stream that made it.
import { setTimeout as sleep } from "node:timers/promises";
import type { ServiceError } from "@grpc/grpc-js";
import { Side, type AgentStatus, type EchoRequest, type Pairing } from "../proto/api.js";
import { OfframpError, messageOf } from "../proto/errors.js";
import { TLS_CHANNEL_OPTIONS, formatAddress, fromStatus, parseAddress, type Address } from "../proto/grpc.js";
import { Heartbeat } from "../proto/heartbeat.js";
import { PairingClient, type PairResponse, type Welcome } from "../proto/internal.js";
import type { AgentCore } from "../core/api/agent-core.js";
import { TMFIFO_WARNING, pairingState } from "../core/api/pairing.js";
import { dialLink } from "../core/links/admission.js";
import { BranchDialler } from "../core/links/branches.js";
import { kindOf, wishFor } from "../core/links/choice.js";
import type { Link } from "../core/links/link.js";
import { answerEcho } from "../core/links/measure.js";
import { answerProbe } from "../core/links/probe.js";
import { describeInterfaces, isIpAddress, isOnTmfifo, onLinkWith } from "../core/platform/interfaces.js";
import { DENIED } from "../core/platform/tls.js";
import { notifyHost } from "./notify-host.js";
import { openTunnel } from "./tunnel.js";

const RETRY_MS = { first: 100, longest: 1000 };
/** How long `auto` stays on TCP before it tries RDMA again. Each failure doubles it. */
const RDMA_RETRY_MS = { first: 10_000, longest: 600_000 };
/** Dialling them in turn must not outlast the token. */
const MAX_DATA_ADDRESSES = 2;

const unavailable = (message: string): OfframpError => new OfframpError("UNAVAILABLE", message);

export class Registrar {
  private readonly host: Address;
  private peer: AgentStatus | undefined;
  /** Set once it has passed the probe. */
  private link: Link | undefined;
  private whyNotRdma = "";
  /** Makes `auto` ask for TCP, until that link is lost or the host's agent has restarted. */
  private rdmaFailure = "";
  private rdmaRetryMs = RDMA_RETRY_MS.first;
  /** Set while an rdma link is being tried beside a tcp one. */
  private trying = false;
  private connected = false;
  private reason = "starting";
  private retryMs = RETRY_MS.first;
  private hangUp: ((error: unknown) => void) | undefined;
  private beat: (() => void) | undefined;
  private stopped = false;

  constructor(
    private readonly core: AgentCore,
    private readonly servePool: (link: Link) => void,
  ) {
    this.host = parseAddress(core.self.config.pairing.host, "pairing.host");
    const { tls } = core.self;
    tls.on("denied", ({ side, node }) => side === Side.HOST && node === tls.identity.node && this.link?.close(DENIED));
  }

  async run(): Promise<void> {
    while (!this.stopped) {
      const reason = await this.register().catch(messageOf);
      this.connected = false;
      if (reason !== this.reason && !this.stopped)
        this.core.log.warn({ reason }, this.link ? "lost the pairing stream" : "not paired");
      this.reason = reason;
      if (!this.link && !this.stopped) void notifyHost(this.host, reason);
      await sleep(this.retryMs, undefined, { ref: false });
      this.retryMs = Math.min(2 * this.retryMs, RETRY_MS.longest);
    }
  }

  /** Sends a heartbeat ahead of its time. */
  tellLoad(): void {
    this.beat?.();
  }

  stop(): void {
    this.stopped = true;
    this.link?.close("this agent is stopping");
    this.hangUp?.(unavailable("this agent is stopping"));
  }

  report(): Pairing {
    const { link, peer, reason } = this;
    return {
      state: pairingState({ dataLink: link !== undefined, stream: this.connected }),
      reason,
      peer,
      link: link?.kind ?? "",
      pairingAddress: this.host.host,
      dataAddress: link?.ends.remote ?? "",
      warnings: link && isOnTmfifo(link.ends.local) ? [TMFIFO_WARNING] : [],
      whyNotRdma: link ? this.whyNotRdma : "",
    };
  }

  /** Holds one stream, and rejects with why it ended. */
  private async register(): Promise<never> {
    const { self } = this.core;
    // Anywhere but on a card, the default address is a stranger's.
    const local = onLinkWith(this.host.host);
    if (!local)
      throw unavailable(
        `no interface is on the same link as ${this.host.host} (pairing.host). This machine has: ${describeInterfaces()}`,
      );
    const tunnel = await openTunnel(`${self.config.socket}.pair`, this.host, local.ip);
    const credentials = self.tls.clientCredentials({ side: Side.HOST, node: self.tls.identity.node });
    const { serial } = self.tls.files;
    const client = new PairingClient(tunnel.target, credentials, TLS_CHANNEL_OPTIONS);
    const stream = client.pair();
    const agent = self.agent();
    const peer = `the host's agent at ${formatAddress(this.host)}`;
    let heartbeat: Heartbeat | undefined;
    let dataPort = 0;
    let askedAt = performance.now();
    const retryRdma = (): void => {
      if (!this.link || !this.rdmaFailure || this.trying || performance.now() - askedAt < this.rdmaRetryMs) return;
      askedAt = performance.now();
      stream.write({ body: { $case: "retryRdma", retryRdma: true } });
    };
    try {
      return await new Promise<never>((_, reject) => {
        this.hangUp = reject;
        this.beat = (): void => {
          if (self.hasMovedFrom(agent)) reject(unavailable("this DPU's fabric address has changed"));
          else if (self.tls.files.serial !== serial) reject(unavailable("this DPU has a new certificate"));
          else stream.write({ body: { $case: "heartbeat", heartbeat: this.core.load() } });
          retryRdma();
        };
        const echo = (request: EchoRequest): Promise<unknown> =>
          Promise.resolve(request)
            .then(answerEcho)
            .then((echo) => stream.write({ body: { $case: "echo", echo } }));
        heartbeat = new Heartbeat(self.config.silence_seconds, this.beat, (how) =>
          reject(unavailable(`${peer} ${how}`)),
        );
        stream.on("error", (error: ServiceError) => reject(fromStatus(error, peer)));
        stream.on("end", () => reject(unavailable(`${peer} hung up`)));
        stream.on("data", ({ body }: PairResponse) => {
          heartbeat!.heard();
          if (body?.$case === "welcome") {
            dataPort = body.welcome.dataPort;
            this.welcomed(body.welcome).catch(reject);
          } else if (body?.$case === "trialToken") void this.tryRdma(dataPort, body.trialToken);
          else if (body?.$case === "denyList") this.takeDenyList(body.denyList);
          else if (body?.$case === "echo") echo(body.echo).catch(reject);
          else if (body && this.peer) this.peer.load = body.heartbeat;
        });
        const hello = {
          status: self.status(this.core.load()),
          agent,
          ...wishFor(self.config.pairing.link, this.rdmaFailure),
        };
        stream.write({ body: { $case: "hello", hello } });
      });
    } finally {
      this.hangUp = this.beat = undefined;
      heartbeat?.stop();
      stream.removeAllListeners("data").cancel();
      client.close();
      tunnel.close();
    }
  }

  private async welcomed(welcome: Welcome): Promise<void> {
    const restarted = welcome.status?.bootId !== this.peer?.bootId;
    if (restarted) {
      // Forgotten first, or its closing would hang up the new stream.
      const stale = this.link;
      this.link = undefined;
      stale?.close("the host's agent has restarted");
    }
    this.peer = welcome.status;
    if (restarted && this.rdmaFailure) {
      this.rdmaFailure = "";
      throw unavailable("the host's agent has restarted, and RDMA is worth another try");
    }
    this.connected = true;
    if (!this.link) await this.connect(welcome);
    this.reason = "";
    this.retryMs = RETRY_MS.first;
    this.logPaired();
  }

  private takeDenyList(text: string): void {
    try {
      this.core.self.tls.setClusterDenyList(text);
    } catch (error) {
      this.core.log.error({ error: messageOf(error) }, "cannot store the CA's deny list");
    }
  }

  private logPaired(): void {
    const { link, dataAddress, warnings, whyNotRdma } = this.report();
    this.core.log[warnings.length > 0 ? "warn" : "info"](
      { host: this.peer?.name, link, dataAddress, warnings, whyNotRdma },
      "paired",
    );
  }

  /** Only when the two share no other subnet do data go over the pairing link. */
  private async connect(welcome: Welcome): Promise<void> {
    const { dataAddresses, dataPort: port, token } = welcome;
    const { plane } = this.core;
    const near = dataAddresses.filter((ip) => isIpAddress(ip) && onLinkWith(ip)).slice(0, MAX_DATA_ADDRESSES);
    this.reason = "the data link has not connected";
    let failure: unknown;
    for (const host of near.length > 0 ? near : [this.host.host]) {
      let probe: Promise<void> | undefined;
      const admitted = (link: Link): void => {
        probe = answerProbe(link, () => this.serve(link, welcome.whyNotRdma));
      };
      try {
        await dialLink(plane, kindOf(welcome), { to: { host, port }, from: onLinkWith(host)?.ip, token }, admitted);
        return await probe;
      } catch (error) {
        failure ??= error;
        if (!probe) continue;
        if (welcome.link === "auto") this.rdmaFailure = messageOf(error);
        // The token is spent.
        throw error;
      }
    }
    throw failure;
  }

  /** The tcp link goes on meanwhile. If this one passes, the host closes that. */
  private async tryRdma(port: number, token: Uint8Array): Promise<void> {
    const old = this.link;
    if (!old || !this.rdmaFailure || this.trying) return;
    this.trying = true;
    let probe: Promise<void> | undefined;
    const admitted = (link: Link): void => {
      probe = answerProbe(link, () => {
        this.rdmaFailure = "";
        this.rdmaRetryMs = RDMA_RETRY_MS.first;
        this.serve(link, "");
        this.logPaired();
      });
    };
    try {
      const to = { host: old.ends.remote, port };
      await dialLink(this.core.plane, "rdma", { to, from: old.ends.local, token }, admitted);
      await probe;
    } catch (error) {
      this.rdmaRetryMs = Math.min(2 * this.rdmaRetryMs, RDMA_RETRY_MS.longest);
      this.core.log.debug({ reason: messageOf(error) }, "staying on TCP");
    }
    this.trying = false;
    if (!this.link && old.closure) this.hangUp?.(unavailable(`the data link is down: ${old.closure.reason}`));
  }

  private serve(link: Link, whyNotRdma: string): void {
    this.link = link;
    link.brancher = new BranchDialler(link, link.ends.remote, link.ends.local);
    this.whyNotRdma = whyNotRdma;
    this.core.engine.serve(link, (reason) => {
      if (this.link !== link) return;
      this.link = undefined;
      this.rdmaFailure = "";
      // The link that is being tried may be about to take over.
      if (!this.trying) this.hangUp?.(unavailable(`the data link is down: ${reason}`));
    });
    this.servePool(link);
  }
}
