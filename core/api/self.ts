// This agent's identity, addresses and status.
import { randomUUID } from "node:crypto";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { Side, type AgentStatus, type Load } from "../../common/api.js";
import { formatAddress } from "../../common/grpc/grpc.js";
import type { Agent } from "../../common/agents/internal.js";
import { OLDEST_PROTOCOL_VERSION, PROTOCOL_VERSION, VERSION } from "../../common/versions.js";
import type { Config } from "../platform/config/config.js";
import {
  addressesFor,
  describeInterfaces,
  isLoopback,
  listensEverywhere,
  networkId,
} from "../platform/network/interfaces.js";
import { Machine } from "../platform/machine.js";
import type { Detection } from "../platform/pci/detect.js";
import { storedId } from "../platform/stored-id.js";
import { Tls } from "../platform/tls/tls.js";
import { defaultWorkers } from "../platform/workers.js";

const PROTOCOLS = { protocol: PROTOCOL_VERSION, oldestProtocol: OLDEST_PROTOCOL_VERSION };
/** Listing interfaces is slow, so the result is cached. It expires because a port may get its address later. */
const AGENT_CACHE_MS = 1000;

export class Self {
  readonly bootId = randomUUID();
  private readonly network = networkId();
  private readonly cores = availableParallelism();
  private ip = "127.0.0.1";
  private cached: Agent | undefined;

  private constructor(
    readonly config: Config,
    readonly side: Side,
    readonly detection: Detection,
    readonly tls: Tls,
    private readonly id: string,
    readonly machine: Machine,
  ) {}

  /** Throws if the config cannot work on this machine. */
  static async discover(config: Config, side: Side, detection: Detection): Promise<Self> {
    fabricAddresses(config);
    const tls = new Tls(config.tls, side, join(config.state_dir, "cluster-deny.txt"));
    return new Self(config, side, detection, tls, storedId(config.state_dir), await Machine.inspect());
  }

  get workers(): number {
    return this.config.tuning.workers ?? defaultWorkers(this.side === Side.DPU, this.cores);
  }

  agent(): Agent {
    if (!this.cached) setTimeout(() => (this.cached = undefined), AGENT_CACHE_MS).unref();
    return (this.cached ??= this.lookUp());
  }

  /** Whether the fabric address has changed since that description was made. */
  hasMovedFrom({ address }: Agent): boolean {
    if (this.fabricAddress() === address) return false;
    this.cached = undefined;
    return true;
  }

  private fabricAddress(): string {
    try {
      this.ip = fabricAddresses(this.config)[0] ?? this.ip;
    } catch {
      // The interface was there at the start, and may come back.
    }
    return formatAddress({ host: this.ip, port: this.config.network.port });
  }

  private lookUp(): Agent {
    const { bootId, side, network, config } = this;
    const address = this.fabricAddress();
    const interfaces = isLoopback(this.ip) ? describeInterfaces() : "";
    return {
      bootId,
      node: this.tls.identity.node,
      name: config.name,
      side,
      address,
      network,
      interfaces,
      workers: this.workers,
      ...PROTOCOLS,
    };
  }

  status(load: Load): AgentStatus {
    const { bootId, node, name, side, address } = this.agent();
    const { cards, evidence } = this.detection;
    const { id, machine } = this;
    return {
      side,
      node,
      name,
      id,
      bootId,
      version: VERSION,
      ...PROTOCOLS,
      address,
      cards,
      evidence,
      inventory: machine.inventory,
      load,
      certificateExpiresMs: this.tls.files.expiresMs,
    };
  }
}

/** The addresses that network.fabric names. Empty if the setting is "auto". */
export function namedFabric({ network: { fabric } }: Config): string[] {
  try {
    return fabric.toLowerCase() === "auto" ? [] : addressesFor("network.fabric", fabric);
  } catch {
    // The interface was there at the start, and may come back.
    return [];
  }
}

export function fabricAddresses({ network: { fabric, listen } }: Config): string[] {
  const onlyChoice = fabric.toLowerCase() === "auto" && !listensEverywhere(listen);
  return onlyChoice ? addressesFor("network.listen", listen) : addressesFor("network.fabric", fabric);
}
