// Keeps the DPU paired with its host: one gRPC stream over the pairing link, and one data link. Either may come and
// go, and a data link outlives the stream that made it.
import { setTimeout as sleep } from "node:timers/promises";
import type { ServiceError } from "@grpc/grpc-js";
import { Side, type AgentStatus, type EchoRequest, type Pairing } from "../common/api.js";
import { OfframpError, messageOf } from "../common/errors.js";
import { TLS_CHANNEL_OPTIONS, formatAddress, fromStatus, parseAddress, type Address } from "../common/grpc/grpc.js";
import { Heartbeat } from "../common/grpc/heartbeat.js";
import { PairingClient, type DataAddresses, type PairResponse, type Welcome } from "../common/agents/internal.js";
import type { AgentCore } from "../core/api/agent-core.js";
import { pairingState, slowPortWarnings } from "../core/api/pairing.js";
import { namedFabric } from "../core/api/self.js";
import { dialLink } from "../core/links/admission.js";
import { SecondaryDialler } from "../core/links/secondary-connections.js";
import { kindOf, preferenceFor } from "../core/links/choice.js";
import type { Link } from "../core/links/link.js";
import { answerEcho } from "../core/links/measure.js";
import { answerProbe } from "../core/links/probe.js";
import { describeInterfaces, onLinkWith } from "../core/platform/network/interfaces.js";
import { DENIED } from "../core/platform/tls/tls.js";
import { TrialSchedule, leftForRdma, rankRoutes, trialsFor, type Route, type Trial } from "./routes.js";
import { notifyHost } from "./notify-host.js";
import { openTunnel } from "./tunnel.js";

const RETRY_MS = { first: 100, longest: 1000 };
/** How often a DPU looks for a better link than the one that it has. */
const REVIEW_MS = 10_000;
/** Dialling them in turn must not outlast the token. */
const MAX_DIALS = 4;

const unavailable = (message: string): OfframpError => new OfframpError("UNAVAILABLE", message);

export class Registrar {
  private readonly host: Address;
  private peer: AgentStatus | undefined;
  /** Set once it has passed the probe. */
  private link: Link | undefined;
  /** The host's address for that link, as the host wrote it. */
  private dialled = "";
  private whyNotRdma = "";
  /** Makes `auto` ask for TCP, until that link is lost or the host's agent has restarted. */
  private rdmaFailure = "";
  /** Why RDMA has failed, by the host's address, while others are left to try. */
  private readonly rdmaFailedAt = new Map<string, string>();
  private offer: DataAddresses = { all: [], onFabric: [] };
  private readonly trials = new TrialSchedule();
  /** Set while a link is being tried beside the present one. */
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
    const { self } = this.core;
    const ends = link && { local: link.ends.local, dpu: link.ends.local };
    return {
      state: pairingState({ dataLink: link !== undefined, stream: this.connected }),
      reason,
      peer,
      link: link?.kind ?? "",
      pairingAddress: this.host.host,
      dataAddress: link?.ends.remote ?? "",
      warnings: ends ? slowPortWarnings(ends, { address: self.agent().address, ports: self.machine.load().ports }) : [],
      whyNotRdma: link ? this.whyNotRdma : "",
      streamOpen: this.connected,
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
    let reviewedAt = performance.now();
    let asked: Trial | undefined;
    const review = (): void => {
      if (!this.link || this.trying || performance.now() - reviewedAt < REVIEW_MS) return;
      reviewedAt = performance.now();
      asked = this.trials.due(trialsFor(this.routes(), this.dialled, this.rdmaFailure !== ""), reviewedAt);
      if (asked)
        stream.write({ body: asked.rdma ? { $case: "retryRdma", retryRdma: true } : { $case: "move", move: true } });
    };
    try {
      return await new Promise<never>((_, reject) => {
        this.hangUp = reject;
        this.beat = (): void => {
          if (self.hasMovedFrom(agent)) reject(unavailable("this DPU's fabric address has changed"));
          else if (self.tls.files.serial !== serial) reject(unavailable("this DPU has a new certificate"));
          else stream.write({ body: { $case: "heartbeat", heartbeat: this.core.load() } });
          review();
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
          } else if (body?.$case === "trialToken") void (asked && this.tryOut(asked, dataPort, body.trialToken));
          else if (body?.$case === "dataAddresses") this.offer = body.dataAddresses;
          else if (body?.$case === "denyList") this.takeDenyList(body.denyList);
          else if (body?.$case === "echo") echo(body.echo).catch(reject);
          else if (body && this.peer) this.peer.load = body.heartbeat;
        });
        const hello = {
          status: self.status(this.core.load()),
          agent,
          ...preferenceFor(self.config.pairing.link, this.rdmaFailure),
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
    this.offer = { all: welcome.dataAddresses, onFabric: welcome.onFabric };
    if (restarted) this.rdmaFailedAt.clear();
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

  private routes(): Route[] {
    return rankRoutes(this.offer, namedFabric(this.core.self.config), this.host.host);
  }

  private async connect(welcome: Welcome): Promise<void> {
    const { dataPort: port, token } = welcome;
    const [kind, routes] = [kindOf(welcome), this.routes()];
    const left = (): Route[] => (kind === "rdma" ? leftForRdma(routes, this.rdmaFailedAt) : routes);
    this.reason = "the data link has not connected";
    let failure: string | undefined;
    for (const { host, from } of left().slice(0, MAX_DIALS)) {
      let probe: Promise<void> | undefined;
      const admitted = (link: Link): void => {
        probe = answerProbe(link, () => this.serve(link, host, welcome.whyNotRdma));
      };
      try {
        await dialLink(this.core.plane, kind, { to: { host, port }, from, token }, admitted);
        return await probe;
      } catch (error) {
        failure ??= messageOf(error);
        if (!probe) continue;
        // The token is spent, so any further address waits for the next.
        if (kind !== "rdma") throw error;
        const [onBest] = this.rdmaFailedAt.set(host, messageOf(error)).values();
        if (left().length === 0) this.giveUpRdma(welcome);
        // One steady reason is logged once.
        throw unavailable(onBest!);
      }
    }
    this.giveUpRdma(welcome);
    throw unavailable(failure ?? "none of the host's addresses is left to try");
  }

  /** With no address left to try, `auto` asks for TCP next, and `rdma` starts again from the best. */
  private giveUpRdma({ link }: Welcome): void {
    const [onBest = ""] = this.rdmaFailedAt.values();
    if (link === "auto") this.rdmaFailure = onBest;
    this.rdmaFailedAt.clear();
  }

  /** The present link goes on meanwhile. If this one passes, the host closes that. */
  private async tryOut(trial: Trial, port: number, token: Uint8Array): Promise<void> {
    const { link: old, rdmaFailure, whyNotRdma } = this;
    if (!old || old.kind === "local" || this.trying) return;
    const { host, from } = trial.route;
    this.trying = true;
    let probe: Promise<void> | undefined;
    const admitted = (link: Link): void => {
      probe = answerProbe(link, () => {
        this.rdmaFailure = trial.rdma ? "" : rdmaFailure;
        this.serve(link, host, trial.rdma ? "" : whyNotRdma);
        this.logPaired();
      });
    };
    try {
      await dialLink(this.core.plane, trial.rdma ? "rdma" : old.kind, { to: { host, port }, from, token }, admitted);
      await probe;
    } catch (error) {
      this.trials.failed(trial, performance.now());
      this.core.log.debug({ tried: host, reason: messageOf(error) }, "keeping the present data link");
    }
    this.trying = false;
    if (!this.link && old.closure) this.hangUp?.(unavailable(`the data link is down: ${old.closure.reason}`));
  }

  private serve(link: Link, dialled: string, whyNotRdma: string): void {
    this.link = link;
    this.dialled = dialled;
    this.rdmaFailedAt.clear();
    this.trials.reset();
    link.secondaries = new SecondaryDialler(link, link.ends.remote, link.ends.local);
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
