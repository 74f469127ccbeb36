// Keeps the DPU paired with its host. The DPU dials the host over tmfifo and holds one gRPC stream, on which it gets a
// token for a data link. The two are paired once a test transfer (the probe) has crossed that link both ways.
// The data link stays up if the stream ends, so losing tmfifo fails no call.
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
/** How often a DPU looks for a better data link than its current one. */
const REVIEW_MS = 10_000;
/** The addresses are dialled one after another, and the last dial must start before the token expires. */
const MAX_DIALS = 4;

const unavailable = (message: string): OfframpError => new OfframpError("UNAVAILABLE", message);

export class HostPairing {
  private readonly host: Address;
  private peer: AgentStatus | undefined;
  /** Set once the data link has passed the probe. */
  private link: Link | undefined;
  /** The host's address on the data link, as the host sent it. */
  private dialled = "";
  private whyNotRdma = "";
  /** While this is set, `auto` asks for TCP. It is cleared when the link is lost or the host's agent restarts. */
  private rdmaFailure = "";
  /** Why RDMA failed at each of the host's addresses. It is kept while other addresses are left to try. */
  private readonly rdmaFailedAt = new Map<string, string>();
  private hostAddresses: DataAddresses = { all: [], onFabric: [] };
  private readonly trials = new TrialSchedule();
  /** Set while a trial link is open alongside the current one. */
  private trying = false;
  private connected = false;
  private reason = "starting";
  private retryMs = RETRY_MS.first;
  private endStream: ((error: unknown) => void) | undefined;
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

  /** Sends a heartbeat now, so that the host sees a change of load at once. */
  sendHeartbeat(): void {
    this.beat?.();
  }

  stop(): void {
    this.stopped = true;
    this.link?.close("this agent is stopping");
    this.endStream?.(unavailable("this agent is stopping"));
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

  /** Opens one pairing stream. Rejects with the reason when the stream ends. */
  private async register(): Promise<never> {
    const { self } = this.core;
    // Dial only a host on a local link. On a machine that is not a DPU, the default address belongs to someone else.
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
        this.endStream = reject;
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
            this.onWelcome(body.welcome).catch(reject);
          } else if (body?.$case === "trialToken") void (asked && this.runTrial(asked, dataPort, body.trialToken));
          else if (body?.$case === "dataAddresses") this.hostAddresses = body.dataAddresses;
          else if (body?.$case === "denyList") this.storeDenyList(body.denyList);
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
      this.endStream = this.beat = undefined;
      heartbeat?.stop();
      stream.removeAllListeners("data").cancel();
      client.close();
      tunnel.close();
    }
  }

  private async onWelcome(welcome: Welcome): Promise<void> {
    const restarted = welcome.status?.bootId !== this.peer?.bootId;
    if (restarted) {
      // Clear this.link first. Otherwise closing the old link would end the new stream.
      const stale = this.link;
      this.link = undefined;
      stale?.close("the host's agent has restarted");
    }
    this.peer = welcome.status;
    this.hostAddresses = { all: welcome.dataAddresses, onFabric: welcome.onFabric };
    if (restarted) this.rdmaFailedAt.clear();
    if (restarted && this.rdmaFailure) {
      this.rdmaFailure = "";
      throw unavailable("the host's agent has restarted; trying RDMA again");
    }
    this.connected = true;
    if (!this.link) await this.connect(welcome);
    this.reason = "";
    this.retryMs = RETRY_MS.first;
    this.logPaired();
  }

  private storeDenyList(text: string): void {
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
    return rankRoutes(this.hostAddresses, namedFabric(this.core.self.config), this.host.host);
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
        // The token is used up, so the next address needs a new stream.
        if (kind !== "rdma") throw error;
        const [bestFailure] = this.rdmaFailedAt.set(host, messageOf(error)).values();
        if (left().length === 0) this.fallBackFromRdma(welcome);
        // Always report the best address's failure, so that the reason stays the same and is logged once.
        throw unavailable(bestFailure!);
      }
    }
    this.fallBackFromRdma(welcome);
    throw unavailable(failure ?? "none of the host's addresses is left to try");
  }

  /**
   * Called when RDMA has failed at every address. `auto` asks for TCP next, and `rdma` starts again from the best one.
   */
  private fallBackFromRdma({ link }: Welcome): void {
    const [bestFailure = ""] = this.rdmaFailedAt.values();
    if (link === "auto") this.rdmaFailure = bestFailure;
    this.rdmaFailedAt.clear();
  }

  /**
   * Dials and probes a trial link while the current link stays up. If the trial passes, the host closes the old link.
   */
  private async runTrial(trial: Trial, port: number, token: Uint8Array): Promise<void> {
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
    if (!this.link && old.closure) this.endStream?.(unavailable(`the data link is down: ${old.closure.reason}`));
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
      // Keep the stream open during a trial, as the trial link may be about to take over.
      if (!this.trying) this.endStream?.(unavailable(`the data link is down: ${reason}`));
    });
    this.servePool(link);
  }
}
