// The host agent's record of one DPU. The record outlives the DPU's streams, links and reboots.
import type { AgentStatus, EchoRequest, Load, Pairing } from "../common/api.js";
import { OfframpError, messageOf } from "../common/errors.js";
import type { Agent } from "../common/agents/internal.js";
import { pairingState, slowPortWarnings } from "../core/api/pairing.js";
import { DirectPort } from "../core/groups/direct-port.js";
import { EnginePort } from "../core/groups/engine-port.js";
import type { Totals } from "../core/groups/recorder.js";
import { SecondaryListener, type DataListener } from "../core/links/secondary-connections.js";
import type { Link } from "../core/links/link.js";
import { offerProbe } from "../core/links/probe.js";
import type { Log } from "../core/platform/log.js";
import type { PendingEchoes } from "./echoes.js";
import { DENIED } from "../core/platform/tls/tls.js";

/** The pairing stream that the DPU holds. */
export interface Registration {
  readonly status: AgentStatus;
  readonly agent: Agent;
  readonly address: string;
  readonly echoes: PendingEchoes;
  close(error: OfframpError): void;
}

export class Dpu {
  /** Set once its data link has passed the probe. */
  port: EnginePort | undefined;
  private link: Link | undefined;
  private connected = false;
  private denied = false;
  private reason = "";
  private whyNotRdma = "";
  private heardAt = performance.now();

  constructor(
    private registration: Registration,
    private readonly log: Log,
    private readonly dataListener: DataListener,
    private readonly totals: Totals,
  ) {}

  get name(): string {
    return this.registration.status.name;
  }

  /** True if the DPU's last heartbeat said so. Its engine refuses any group that arrives before the next heartbeat. */
  get draining(): boolean {
    return this.registration.status.load?.draining ?? false;
  }

  register(registration: Registration): void {
    const old = this.registration;
    if (this.link && old.agent.bootId !== registration.agent.bootId) {
      // If the DPU has only rebooted, the old link soon times out and a retry succeeds.
      const remedy = "if this card's image was cloned from that one, delete identity.json from its state_dir";
      throw new OfframpError("UNAVAILABLE", `a DPU with the same id, ${this.name}, is still paired; ${remedy}`);
    }
    if (old !== registration) old.close(new OfframpError("UNAVAILABLE", "a DPU with the same id has registered"));
    this.registration = registration;
    this.heardAt = performance.now();
    this.connected = true;
    this.denied = false;
    this.reason = this.port ? "" : "its data link has not connected";
  }

  heard(load: Load): void {
    this.registration.status.load = load;
    this.heardAt = performance.now();
  }

  unregister(registration: Registration, reason: string): void {
    if (registration !== this.registration) return;
    this.connected = false;
    if (!this.port) return;
    this.reason = `the pairing link is down: ${reason}`;
    this.log.info({ dpu: this.name, reason }, "lost the pairing stream");
  }

  /** Probes a new data link. An earlier link is either dead or idle, so it is closed. */
  connect(link: Link, { agent }: Registration, whyNotRdma: string): void {
    if (agent.bootId !== this.registration.agent.bootId) return link.close("a DPU with the same id has registered");
    if (this.denied) return link.close(DENIED);
    this.link?.close("the DPU opened another data link");
    this.link = link;
    this.whyNotRdma = whyNotRdma;
    offerProbe(link, () => this.pair(link)).catch((error) => this.lose(link, messageOf(error)));
  }

  /** Probes a trial link. It replaces the link of `old` only if that link is still `unused` when the probe ends. */
  runTrial(link: Link, old: EnginePort, unused: () => boolean): void {
    const passed = (): void => {
      this.link = link;
      if (link.kind === "rdma") this.whyNotRdma = "";
      this.pair(link);
      old.link.close("a better link has taken over");
    };
    // The DPU logs the failure.
    offerProbe(link, passed, () => this.port === old && unused()).catch(() => {});
  }

  echo(request: EchoRequest): Promise<void> {
    if (this.connected) return this.registration.echoes.ping(request);
    throw new OfframpError("UNAVAILABLE", this.port ? this.reason : "the pairing link is down");
  }

  pairedPort(): EnginePort {
    if (this.port) return this.port;
    throw new OfframpError("UNAVAILABLE", `${this.name} is not paired: ${this.reason}`);
  }

  report(): Pairing {
    const { link, port, reason, registration } = this;
    const { address, load } = registration.status;
    const ends = link && { local: link.ends.local, dpu: link.ends.remote };
    return {
      state: pairingState({ dataLink: port !== undefined, stream: this.connected }),
      reason,
      peer: registration.status,
      link: link?.kind ?? "",
      pairingAddress: registration.address,
      dataAddress: link?.ends.remote ?? "",
      warnings: ends ? slowPortWarnings(ends, { address, ports: load?.ports ?? [] }) : [],
      whyNotRdma: link ? this.whyNotRdma : "",
      loadAgeSeconds: (performance.now() - this.heardAt) / 1000,
      streamOpen: this.connected,
    };
  }

  /** Disconnects the DPU and voids its tokens. It may register again with a certificate that is not denied. */
  deny(): void {
    this.denied = true;
    this.link?.close(DENIED);
    this.registration.close(new OfframpError("PERMISSION_DENIED", "a certificate of this node's DPUs was denied"));
  }

  close(): void {
    this.link?.close("this agent is stopping");
  }

  private pair(link: Link): void {
    this.port = new EnginePort(
      link,
      () => this.registration.agent,
      ({ reason }) => this.lose(link, `its data link is down: ${reason}`),
      link.kind === "tcp" ? undefined : new DirectPort(link, this.dataListener, this.totals),
    );
    link.secondaries = new SecondaryListener(link, this.dataListener, true);
    this.reason = "";
    const { link: kind, dataAddress, warnings, whyNotRdma } = this.report();
    this.log[warnings.length > 0 ? "warn" : "info"](
      { dpu: this.name, link: kind, dataAddress, warnings, whyNotRdma },
      "paired",
    );
  }

  private lose(link: Link, reason: string): void {
    if (link !== this.link) return;
    this.link = this.port = undefined;
    this.reason = reason;
    this.log.warn({ dpu: this.name, reason }, "unpaired");
  }
}
